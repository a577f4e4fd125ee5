import os

import pytest
from threadpoolctl import threadpool_limits

os.environ.setdefault("MPLBACKEND", "agg")
# scikit-learn's array API check needs this set before SciPy is imported.
os.environ.setdefault("SCIPY_ARRAY_API", "1")

# Under "auto" the engine would depend on which tests had run before. Those that need Numba ask.
os.environ.setdefault("ARRAYWOOD_ENGINE", "numpy")


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """Keep parallel test processes from fighting over the cores."""
    with threadpool_limits(1):
        yield


@pytest.fixture(params=["numpy", "numba"])
def each_engine(request, monkeypatch):
    """Run a test once with each engine."""
    monkeypatch.setenv("ARRAYWOOD_ENGINE", request.param)
