"""The solvers' heuristics. They choose how the optimum is reached, never where it is."""

#: The Hessian is always stored for up to this many weights, and never for more than this many.
ALWAYS_STORED, MAX_STORED = 100, 3000
#: Conjugate gradients give way to a stored Hessian once they have cost about as much as the
#: Hessians of a whole run would. They are expected to take this many more products.
HESSIANS_PER_RUN, EXPECTED_PRODUCTS = 6, 30
#: Near the optimum, one Hessian is enough, and a lasso needs about this many factors of it.
NEAR_FACTORS = 3
#: A lasso is near once a full step has expected to gain less than this share.
NEAR_SHARE = 1e-3
#: Most sets of signs that a lasso step tries: with a stored Hessian, and by products.
STORED_ROUNDS, CONJUGATE_ROUNDS = 40, 10
#: Sets of signs that a step near the optimum guesses, before it turns to those rounds.
SIGN_GUESSES = 6
#: From this many columns on, a lasso is solved on some of them, and sparse ones are put in order.
SCREENED_FROM = 200
#: A Hessian that takes less time than this costs no more than the Python around a step.
FRESH_HESSIAN_SECONDS = 3e-4
#: Steps that L-BFGS remembers.
HISTORY = 8
#: A warm start goes at most this many times as far as the last optimum moved.
LONGEST_EXTRAPOLATION = 2.0
#: A weight at zero joins the working set when its gradient passes this share of its penalty.
#: At least this many may join at once, or ten times as many if X is sparse.
ADMITTED_SHARE, MIN_ADMITTED = 0.9, 100
#: The signs of the weights may still change, so a round does not solve more closely than this.
ROUND_ACCURACY = 0.03
#: Most products in one run of conjugate gradients.
MAX_PRODUCTS = 1000

#: A Hessian of sampled rows has at least this many, and this many for each column.
SAMPLED_ROWS, SAMPLED_ROWS_PER_COLUMN = 2000, 20
#: A path samples at least one in so many rows.
PATH_SAMPLE_STRIDE = 8
#: Below this many rows times weights squared, summing all rows costs no more than sampling them.
SMALL_HESSIAN = 1e7
#: Most steps on one stored Hessian; and the step length below which its sample seems too small.
MAX_HESSIAN_AGE, SHORT_STEP = 8, 0.3
#: A Hessian is out of date once the objective has fallen below this share of its value then.
OUTDATED_SHARE = 0.99
#: On data this many times as tall as a sample, a few steps on the sample come first.
MIN_SAMPLE_STRIDE, SAMPLE_STEPS = 4, 10

#: A step's equations are solved until their residual has shrunk by a factor in this range. Far from
#: the optimum the quadratic is a poor guide, so solving it closely would be wasted.
ROUGHEST_SOLVE, FINEST_SOLVE = 0.3, 0.01
#: A step that the line search cuts below this length turns damping on, at least this much.
OVERSHOT_STEP, FIRST_DAMPING = 0.1, 0.3
#: A lasso's working set is often singular far from the optimum, so its steps always get this much.
LASSO_DAMPING = 0.2
#: Steps on a stored Hessian after which a run falls back to exact ones.
EASY_STEPS = 30
#: Up to this many weights, a Hessian's square root is cheap enough even for a fit with no optimum.
CHEAP_SQUARE_ROOT = 300

#: Above this share of non-zero values, dense products beat sparse ones.
DENSE_SHARE = 0.05
#: With more terms than this for each column, they are stored as a sparse matrix.
DENSE_TERMS = 8
#: Numbers in a block of rows: for a pass that should stay in the cache, and for a Hessian's sum.
BLOCK_CELLS, HESSIAN_BLOCK_CELLS = 1 << 16, 1 << 18
#: From this many features on, an X that is well scaled already is not worth copying.
WIDE = 200
#: Held-out scores that are computed at once, for the fits of a path.
SCORED_CELLS = 1 << 18
#: Least values of X, times the fits and their scores, that repay starting worker processes.
WORKER_CELLS = 1 << 28

#: The kernels take any fit of up to this many values times scores: there, Python is the cost.
SMALL_CELLS = 50_000
#: They take no fit of more unpenalised weights than this, and give up after this many steps.
MOST_UNPENALISED, MOST_PROXIMAL_STEPS = 128, 40
#: Eliminating those takes a number for each of them and each weight. Most such numbers.
MOST_ELIMINATED = 1 << 24
#: Most passes of one descent. Far from the optimum, it may be this many times as rough.
MOST_PASSES, FAR_ROUGHNESS = 2000, 1e4
#: A fold's lasso may end at a gap of this many times `tol`, if next to nothing remains to gain.
FOLD_GAP = 3
#: A Hessian of the kernels is expected to serve this many steps. It is stale if a step leaves this
#: share of its gain.
STEPS_PER_HESSIAN, STALE_SHARE = 3, 0.1
#: It takes in the weights whose gradient is over this share of their lasso, if that leaves it at
#: most this many times as large. That spares a new one when they join.
CLOSE_SHARE, MOST_GROWTH = 0.6, 1.3


def n_admitted(n_used: int, is_sparse: bool) -> int:
    """Return how many weights may join a working set at once, beside so many."""
    return max(MIN_ADMITTED, n_used) * (10 if is_sparse else 1)


def sample_size(n_columns: int) -> int:
    """Return how many rows are enough for a first Hessian in so many columns."""
    return max(SAMPLED_ROWS, SAMPLED_ROWS_PER_COLUMN * n_columns)


def product_seconds(n_values: int, shape: tuple[int, int], n_scores: int, is_sparse: bool) -> float:
    """Return the rough time of a product of the Hessian with a direction."""
    per_value = 1 + n_scores if is_sparse else 0.5 + 0.15 * n_scores
    return 1e-9 * (n_values * per_value + 4 * n_scores * sum(shape)) + 3e-5


def hessian_seconds(density: float, n_rows: int, size: int) -> float:
    """Return the rough time of summing a Hessian of `size` weights over `n_rows` rows."""
    per_pair = 1 / 30 if density >= DENSE_SHARE else 10 * density**2
    return 1e-9 * (n_rows * size * (size * per_pair + 3 * density) + 3 * size**2) + 5e-5


def factoring_seconds(size: int) -> float:
    """Return the rough time of one Cholesky factor."""
    return 1e-9 * size**2 * (size / 70 + 8) + 2e-5


def naive_pass_seconds(n_values: int, size: int, n_scores: int, is_sparse: bool) -> float:
    """Return the rough time of a kernel's pass over `size` weights, which have so many values."""
    per_value = (1.5 if is_sparse else 0.35) * (2 if n_scores > 1 else 1)
    return 1e-9 * (n_values * per_value + 30 * size) + 1e-8


def covariance_pass_seconds(size: int) -> float:
    """Return the rough time of a kernel's pass with a stored Hessian."""
    return 1e-9 * size * (size / 8 + 20) + 1e-8


def storing_seconds(
    density: float, n_rows: int, size: int, n_scores: int, is_sparse: bool
) -> float:
    """Return the rough time of summing a Hessian for the kernels, and of inverting it."""
    summing = hessian_seconds(density, n_rows, size) * (1.5 if n_scores > 1 else 1)
    overhead = 1e-4 * (1 + n_scores / 4)
    return 1e-10 * size**3 + (2 * summing + 10 * overhead if is_sparse else summing + overhead)


def path_seconds(product_seconds: float, n_penalties: int) -> float:
    """Return the rough time that NumPy takes for a path, given that of a Hessian's product."""
    return (n_penalties + 3) * (10 * product_seconds + 3e-4)


def is_small(shape: tuple[int, int], n_scores: int) -> bool:
    """Whether Python is the cost of a fit on a (columns, rows) design."""
    return shape[0] * shape[1] * n_scores <= SMALL_CELLS


def descent_wins(
    shape: tuple[int, int], is_sparse: bool, n_scores: int, has_lasso: bool, is_path: bool
) -> bool:
    """Whether the kernels beat BLAS and sampled Hessians, on a (columns, rows) design."""
    if is_small(shape, n_scores):
        return True
    if is_path or is_sparse:
        return has_lasso or n_scores == 1
    return has_lasso and shape[1] < MIN_SAMPLE_STRIDE * sample_size(shape[0])
