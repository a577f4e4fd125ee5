"""Work in threads, which Ctrl-C stops.

The standard library's pool can hang if an interrupt comes while it holds one of its locks. A deque
and a simple queue have none that Python code holds.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextvars import copy_context
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, TypeVar

from arraywood._utils.arrays import Array

Item = TypeVar("Item")
Result = TypeVar("Result")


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
