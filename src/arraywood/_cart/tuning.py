"""Sizes and rough times that both engines use. None of them can change a model or a prediction."""

#: Samples in a batch of trees. NumPy grows them together. The kernels gain nothing from a large
#: batch, and the nodes of a small one stay in the cache.
BATCH_SAMPLES, KERNEL_BATCH_SAMPLES = 1 << 20, 1 << 16
#: Nodes, times their classes, that are tabulated at once for prediction.
TABLE_CELLS = 1 << 18
#: The kernels fill a table of levels times sums in each node. Above this many cells, and this many
#: for each row, NumPy, which lists only the cells that occur, is faster.
LEVEL_CELLS, LEVEL_CELLS_PER_ROW = 160_000, 32
#: Least work, in seconds, that repays starting worker processes; and threads.
WORKER_SECONDS, THREAD_SECONDS = 0.8, 0.02
#: Rows that one thread predicts in one go.
CHUNK_ROWS = 1 << 16
#: Least (row, tree) pairs that repay a thread: on the kernels, and on NumPy, whose many short calls
#: wait for each other.
KERNEL_THREAD_PAIRS, THREAD_PAIRS = 1 << 16, 1 << 19
#: Least nodes, or cells of a table, that repay a thread for a few of NumPy's passes.
THREAD_NODES = 1 << 17
#: Nodes whose gains are found at once; few enough for the cache.
GAIN_NODES = 1 << 15
#: Cells of X that are ranked at once; few enough for the cache.
RANKED_CELLS = 1 << 18
#: Pairs that are held at once: of a new row and a training target, or of a grid point and a node.
BLOCK_PAIRS = 1 << 21
#: Above this many targets in a leaf, for each quantile, bisection is faster than merging leaves.
BISECTION_LEAF_ROWS = 32

#: NumPy's rough seconds to scan a cell at one depth, to route a row through a tree, and to take a
#: row through a node for Shapley values.
SCAN_SECONDS, ROUTE_SECONDS, SHAPLEY_SECONDS = 1.2e-8, 6e-8, 3e-8


def numpy_seconds(n_trees: int, n_rows: int, n_read: float, max_depth: int | None) -> float:
    """Return very roughly how long NumPy takes to grow trees that read `n_read` cells of a row.

    At each depth a sample is scanned in those cells, and moving it to its child costs three more.
    """
    depth = min(n_rows.bit_length(), max_depth or n_rows)
    return n_trees * n_rows * (n_read + 3) * depth * SCAN_SECONDS


def trees_per_batch(n_trees: int, n_rows: int, width: int, n_workers: int, on_kernels: bool) -> int:
    """Return how many trees to grow together, so that the workers get equal shares.

    `width` is the number of values in a node.
    """
    n_samples = BATCH_SAMPLES
    if on_kernels:
        # Each batch holds the interpreter lock for a moment, so threads take fewer, larger ones.
        n_samples = KERNEL_BATCH_SAMPLES * min(n_workers, 2) * 8 // max(width, 8)
    rounds = -(-n_trees * n_rows // (max(n_samples, 1) * n_workers))
    return -(-n_trees // (rounds * n_workers))
