"""``arraywood compile``: filling the cache of kernels ahead of time."""

from pathlib import Path

import joblib

from arraywood._cart import engines
from arraywood._jit import background, cache
from arraywood.cli._errors import InputError, print_result

#: A compiler takes about 300 MB, so there are no more than this many at once.
_MAX_WORKERS = 4


def compile_all(*, portable: bool) -> None:
    """Compile every kernel that the cache lacks, or holds in a damaged file."""
    try:
        engines.require_numba()
        processors = cache.all_processors() if portable else cache.processors()[:1]
        if not (folder := cache.writable_folder()):
            raise OSError("no folder can be written. Set NUMBA_CACHE_DIR to one that can")
        kernels = {each: job for job, needed in engines.jobs().items() for each in needed}
        missing = {
            kernel: job
            for kernel, job in kernels.items()
            if not all(cache.read(kernel.key, processor) for processor in processors)
        }
        if missing:
            print_result(f"Compiling {len(missing)} kernels; this waits for a minute or two.")
        n_workers = max(1, min(_MAX_WORKERS, joblib.cpu_count(), len(missing)))
        tasks = (joblib.delayed(_compile)(each.key, processors, folder) for each in missing)
        for done, _ in enumerate(joblib.Parallel(n_workers, return_as="generator")(tasks), 1):
            print_result(f"Compiled {done} of {len(missing)}")
    except BrokenPipeError:
        raise
    except Exception as error:
        raise InputError(f"The kernels cannot be compiled: {background.describe(error)}") from None
    print_result(f"All {len(kernels)} kernels are ready, for {', '.join(processors)}, in {folder}")


def _compile(key: str, processors: list[str], folder: Path) -> None:
    kernel = next(each for needed in engines.jobs().values() for each in needed if each.key == key)
    kernel.store(folder, kernel.compile(processors))
