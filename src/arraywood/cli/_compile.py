"""``arraywood compile``: filling the cache of kernels ahead of time."""

import warnings
from pathlib import Path

import joblib

from arraywood._config import JOBS
from arraywood._jit import background, cache, engines
from arraywood._jit.jobs import Job
from arraywood._jit.kernel import AnyKernel
from arraywood.cli._errors import InputError, print_result

#: A compiler takes about 300 MB, so there are no more than this many at once.
_MAX_WORKERS = 4


def compile_all(*, portable: bool) -> None:
    """Compile and check every kernel that the cache lacks, or holds in a damaged file."""
    try:
        engines.require_numba()
        from arraywood._jit.processors import processors

        kinds = processors() if portable else processors()[:1]
        if not (folder := cache.writable_folder()):
            raise OSError("no folder can be written. Set NUMBA_CACHE_DIR to one that can")
        missing = [job for job in JOBS if _missing_kernels(job, kinds)]
        if missing:
            print_result(f"Compiling {len(missing)} kinds of job; this waits for a minute or two.")
        n_workers = max(1, min(_MAX_WORKERS, joblib.cpu_count(), len(missing)))
        tasks = (joblib.delayed(_build)(job, kinds, folder) for job in missing)
        with warnings.catch_warnings():
            # The compiler's memory grows, so joblib replaces a worker between tasks, and says so.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs")
            for done, _ in enumerate(joblib.Parallel(n_workers, return_as="generator")(tasks), 1):
                print_result(f"Compiled {done} of {len(missing)}")
    except BrokenPipeError:
        raise
    except Exception as error:
        raise InputError(f"The kernels cannot be compiled: {background.describe(error)}") from None
    print_result(f"All kernels are ready, for {', '.join(kinds)}, in {folder}")


def _missing_kernels(job: Job, kinds: list[str]) -> list[AnyKernel]:
    return [each for each in job.kernels() if not all(cache.read(each.key, kind) for kind in kinds)]


def _build(job: Job, kinds: list[str], folder: Path) -> None:
    missing = _missing_kernels(job, kinds)
    job.load()
    background.store(job, job.build(missing, kinds), folder)
