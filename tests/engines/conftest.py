import pytest

from arraywood._config import JOBS
from arraywood._jit import engines


@pytest.fixture
def switch_off_jit(monkeypatch):
    """Return a function after which the engine "numba" runs plain Python, until the test ends."""

    def switch_off():
        monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
        monkeypatch.setattr(engines, "loaded", set())
        for kernel in {kernel for job in JOBS for kernel in job.kernels()}:
            monkeypatch.setattr(kernel, "_entry", None)

    return switch_off
