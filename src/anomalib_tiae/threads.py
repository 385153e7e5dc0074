"""Overlap slow reads with the work on their results."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def map_ahead(work: Callable[[Item], Outcome], items: Iterable[Item], threads: int = 2) -> Iterator[Outcome]:
    """Like `Executor.map`, but only a few items ahead of the reader, so that memory stays flat."""
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Outcome]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
