"""Where a job's time goes."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

Item = TypeVar("Item")


class Stopwatch:
    """Seconds by activity, summed over the threads that take part."""

    def __init__(self) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self._lock = threading.Lock()

    @contextmanager
    def __call__(self, activity: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            with self._lock:
                self.seconds[activity] += time.perf_counter() - start

    def timed(self, activity: str, items: Iterable[Item]) -> Iterator[Item]:
        """Counts the time spent in producing `items`, not in consuming them."""
        with suppress(StopIteration):
            iterator = iter(items)
            while True:
                with self(activity):
                    item = next(iterator)
                yield item
