"""The kernels as plain Python give the bits that their machine code gives."""

from concurrent.futures import CancelledError

import numpy as np
import pytest
from numpy.testing import assert_equal

from arraywood import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestRegressor
from arraywood._cart.compiled import search, several_numbers, tuning
from arraywood._cart.jobs import KERNEL_CRITERIA, TREE_JOBS, Growing
from arraywood._cart.rules import Cuts
from arraywood._jit import engines
from arraywood._logistic.jobs import DESCENDING
from tests.engines.scripts import run
from tests.engines.test_same_bits import TUNINGS, outcome, random_case
from tests.helpers import forbid_numpy

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning:sklearn")
#: Each criterion with best cuts, and the other jobs that have code of their own.
TRIED = [
    *(Growing(name, each, Cuts.BEST) for name in KERNEL_CRITERIA[:-1] for each in (False, True)),
    *(Growing(name, False, Cuts.RANDOM) for name in ("gini", "poisson", "absolute_error")),
    Growing("squared_error", True, Cuts.RANDOM),
    Growing("gini", False, Cuts.SPARSE),
    *(job for job in TREE_JOBS if not isinstance(job, Growing)),
]


@pytest.mark.parametrize("job", TRIED, ids=str)
def test_the_trials(job, switch_off_jit):
    assert engines.uses_kernels(job, 0, "numba")
    expected = job.trial(on_kernels=True)
    switch_off_jit()
    assert engines.uses_kernels(job, 0, "numba")
    assert_equal(job.trial(on_kernels=True), expected)


def test_coordinate_descent(switch_off_jit):
    switch_off_jit()
    assert engines.uses_kernels(DESCENDING, 0, "numba")
    with np.errstate(all="ignore"):
        DESCENDING.check()


@pytest.mark.parametrize("seed", range(80))
def test_random_options(seed, switch_off_jit, monkeypatch):
    for setting, value in [{}, *TUNINGS.values()][seed % 5].items():
        monkeypatch.setattr(tuning, setting, value)
    case = random_case(seed, sizes=(5, 12, 30))
    expected = outcome("numba", *case)
    switch_off_jit()
    forbid_numpy(monkeypatch)
    assert_equal(outcome("numba", *case), expected)


def too_many_outputs_for_pairs(rng):
    return DecisionTreeRegressor(max_depth=1), rng.random((30, 1)), rng.random((30, 140))


def ties_that_only_rounding_parts(rng):
    forest = RandomForestRegressor(2, random_state=0)
    return forest, rng.integers(0, 2, (30, 22)), rng.integers(0, 4, 30) * 0.1 + 0.1


def no_cut_gains_anything(rng):
    # In floats, 49 times 1 / 49 is not 1, so the cut after the last bin seems to gain.
    row = np.arange(4 * 49)
    return DecisionTreeClassifier(monotonic_cst=[1], max_depth=1), row[:, None] // 49, row % 49 > 0


@pytest.mark.parametrize(
    "make", [too_many_outputs_for_pairs, ties_that_only_rounding_parts, no_cut_gains_anything]
)
def test_rare_cases(make, switch_off_jit):
    model, X, y = make(np.random.default_rng(3))
    case = model, (X, y), X
    expected = outcome("numpy", *case)
    assert_equal(outcome("numba", *case), expected)
    switch_off_jit()
    assert_equal(outcome("numba", *case), expected)


@pytest.mark.parametrize("n_distinct", [300, 70_000])
def test_ranks_of_more_than_one_byte(n_distinct, switch_off_jit, monkeypatch):
    monkeypatch.setattr(tuning, "HISTOGRAM_FROM", n_distinct)
    X = np.random.default_rng(0).normal(size=(n_distinct, 1))
    weight = np.arange(n_distinct) < 200
    case = DecisionTreeClassifier(max_depth=1), (X, X[:, 0] > 0, weight), X[:9]
    expected = outcome("numba", *case)
    switch_off_jit()
    assert_equal(outcome("numba", *case), expected)


@pytest.mark.parametrize(
    ("module", "name"), [(search, "scan_all"), (several_numbers.SeveralNumbers, "move_left")]
)
def test_a_stop_is_heeded_within_a_node(module, name, switch_off_jit, monkeypatch):
    calls, step = [], getattr(module, name)

    def step_and_stop(*given):
        grower = next(each for each in given if "stop" in dir(each))
        calls.append(None)
        grower.stop[0] = True
        step(*given)

    switch_off_jit()
    monkeypatch.setattr(module, name, step_and_stop)
    X = np.random.default_rng(0).random((80, 4))
    with pytest.raises(CancelledError):
        outcome("numba", DecisionTreeRegressor(criterion="poisson"), (X, X[:, :2]), X)
    assert len(calls) == 1


def test_a_debugger_sees_the_frames_and_their_state_without_numba(tmp_path):
    code = """
        def trace(frame, event, _):
            if frame.f_code.co_name == "_partition":
                print(frame.f_locals["grower"].node)
        sys.settrace(trace)
        arraywood.DecisionTreeClassifier(max_depth=1).fit(X[:30], y[:30])
        arraywood.show_versions()
    """
    variables = {"NUMBA_DISABLE_JIT": 1, "ARRAYWOOD_ENGINE": "numba", "NUMBA_CACHE_DIR": tmp_path}
    out, error = run(code, "import sys; sys.modules['numba'] = None\n", **variables)
    assert out.startswith("Node(tree=0, tree_weight=30.0, start=0, size=30, ")
    assert "run as plain Python" in out
    assert not error
    assert not list(tmp_path.iterdir())
