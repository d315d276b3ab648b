"""Sorts more lines than memory holds."""

import heapq
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from melmill.base.parallel import chunked

_RUN_LINES = 250_000


@contextmanager
def sorted_lines(lines: Iterable[bytes], folder: Path) -> Iterator[Callable[[], Iterator[bytes]]]:
    """Gives a function that starts a pass through them, in byte order. Each ends with a newline."""
    with ExitStack() as stack:
        runs = []
        for chunk in chunked(lines, _RUN_LINES):
            runs.append(stack.enter_context(tempfile.TemporaryFile(dir=folder)))
            runs[-1].writelines(sorted(chunk))

        def merged() -> Iterator[bytes]:
            for run in runs:
                run.seek(0)
            return heapq.merge(*(iter(run.readline, b"") for run in runs))

        yield merged
