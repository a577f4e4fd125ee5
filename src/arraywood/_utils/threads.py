"""Work in threads, as many as the running estimator's ``n_jobs`` allows, which Ctrl-C stops.

The standard library's pool can hang if an interrupt comes while it holds one of its locks. A deque
and a simple queue have none that Python code holds.
"""

import functools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar, copy_context
from queue import Empty, SimpleQueue
from threading import Thread
from typing import TYPE_CHECKING, Any, TypeVar, cast

from arraywood._utils.arrays import Array, slices

Item = TypeVar("Item")
Result = TypeVar("Result")
Method = TypeVar("Method", bound=Callable[..., Any])

_n_jobs: ContextVar[int | None] = ContextVar("arraywood_n_jobs", default=1)


def uses_n_jobs(method: Method) -> Method:
    """Let all that an estimator's method calls share its work among ``n_jobs`` threads."""

    @functools.wraps(method)
    def with_threads(self: Any, *arguments: Any, **keywords: Any) -> Any:
        token = _n_jobs.set(getattr(self, "n_jobs", 1))
        try:
            return method(self, *arguments, **keywords)
        finally:
            _n_jobs.reset(token)

    return cast(Method, with_threads)


def thread_count(most: int) -> int:
    """Return the threads for work that could keep `most` of them busy."""
    if most < 2 or _n_jobs.get() == 1:
        return 1
    import joblib

    return min(most, joblib.effective_n_jobs(_n_jobs.get()))


def shared_out(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return the result for each item, each of which is enough work to repay a thread."""
    n_threads = thread_count(len(items))
    return list(map(work, items) if n_threads == 1 else in_threads(work, items, n_threads))


def in_chunks(
    work: Callable[[slice], Result], n_items: int, least: int, most: int, stop: Array | None = None
) -> list[Result]:
    """Return the results for equal chunks of at most `most` items. `least` items repay a thread.

    The chunks depend on the number of threads, so an item's result must not depend on its chunk.
    `stop` is as for `in_threads`.
    """
    n_threads = thread_count(n_items // max(least, 1))
    n_rounds = max(1, -(-n_items // (max(most, 1) * n_threads)))
    chunks = slices(n_items, -(-n_items // (n_rounds * n_threads)))
    return list(map(work, chunks) if n_threads == 1 else in_threads(work, chunks, n_threads, stop))


def in_threads(
    work: Callable[[Item], Result], items: Sequence[Item], n_threads: int, stop: Array | None = None
) -> Iterator[Result]:
    """Yield the result for each item, in order.

    If this is cut short, the items that have not begun are dropped, and the (1,) flag `stop` is
    raised for those that have.
    """
    outcomes = deque(SimpleQueue[tuple[Any, BaseException | None]]() for _ in items)
    waiting, threads = deque(zip(items, outcomes, strict=True)), []

    def serve() -> None:
        _n_jobs.set(1)  # The cores are taken, so this thread starts none of its own.
        while True:
            try:
                item, outcome = waiting.popleft()
            except IndexError:
                return
            try:
                outcome.put((work(item), None))
            except BaseException as error:
                outcome.put((None, error))

    try:
        for _ in range(min(n_threads, len(items))):
            # A new thread would not know the engine that `config_context` has set in this one.
            thread = Thread(target=copy_context().run, args=[serve], daemon=True)
            thread.start()
            threads.append(thread)
        while outcomes:
            try:
                # On Windows, Ctrl-C does not interrupt a wait.
                result, error = outcomes[0].get(timeout=0.1)
            except Empty:
                continue
            outcomes.popleft()
            if error:
                raise error
            yield result
    finally:
        waiting.clear()
        if stop is not None:
            stop[0] = True
        for thread in threads:
            thread.join()


class _UnlockedProperty(functools.cached_property[Result]):
    """As the standard one from Python 3.12 on. Before, all instances of a class share a lock."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        return vars(instance).setdefault(self.attrname, self.func(instance))


#: For objects of which each thread has its own.
cached_property = functools.cached_property
if not TYPE_CHECKING:
    cached_property = _UnlockedProperty
