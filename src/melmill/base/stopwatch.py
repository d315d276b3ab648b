"""Where a job's time goes."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")


class Stopwatch:
    """Seconds by activity, summed over the threads that take part."""

    def __init__(self) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self._lock = threading.Lock()

    def add(self, activity: str, seconds: float) -> None:
        with self._lock:
            self.seconds[activity] += seconds

    @contextmanager
    def __call__(self, activity: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.add(activity, time.perf_counter() - start)

    def timed(self, activity: str, items: Iterable[Item]) -> Iterator[Item]:
        """Counts the time spent in producing `items`, not in consuming them."""
        start = time.perf_counter()
        for item in items:
            self.add(activity, time.perf_counter() - start)
            yield item
            start = time.perf_counter()
        self.add(activity, time.perf_counter() - start)
