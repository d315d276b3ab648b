"""A stretch of a shard's listing as columns, so that no object is made for each utterance."""

import json
from collections.abc import Container, Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, Self

from melmill.audio import LOCATIONS, Utterance
from melmill.base import chunked
from melmill.store.listing import COLUMNS, Entry

_GETTERS = {name: itemgetter(at) for at, name in enumerate((*COLUMNS, "row"))}
_LINES_AT_ONCE = 256  # few, since parsing holds the GIL


class Columns:
    """Named as an `Utterance`'s fields are, with `row`, `seconds` and its location's `mark`."""

    def __init__(self, records: list[list[Any]]) -> None:
        self._records = records
        self.fetched: object = None
        """Keeps in memory what has been fetched for these rows."""

    @classmethod
    def batches(
        cls, path: Path, most_seconds: float, least_each: float, rows: Container[int] | None = None
    ) -> Iterator[Self]:
        """Each has `most_seconds` or one recording. An utterance counts at least `least_each`."""
        batch: list[list[Any]] = []
        total = 0.0
        for _, same_recording in groupby(_records(path, rows), _GETTERS["audio"]):
            records = list(same_recording)
            seconds = sum([max(record[0], least_each) for record in records])
            if batch and total + seconds > most_seconds:
                yield cls(batch)
                batch, total = [], 0.0
            batch += records
            total += seconds
        if batch:
            yield cls(batch)

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, name: str) -> list[Any]:
        return list(map(_GETTERS[name], self._records))

    def select(self, places: Iterable[int]) -> Self:
        return type(self)(list(map(self._records.__getitem__, places)))

    def entries(self) -> Iterator[Entry]:
        for seconds, name, audio, mark, *rest, row in self._records:
            yield Entry(row, seconds, Utterance(name, LOCATIONS[mark](audio), *rest))


def _records(path: Path, rows: Container[int] | None) -> Iterator[list[Any]]:
    with path.open("rb") as file:
        wanted = (
            b"%b,%d]" % (line[:-2], row)
            for row, line in enumerate(file)
            if rows is None or row in rows
        )
        for lines in chunked(wanted, _LINES_AT_ONCE):
            yield from json.loads(b"[%b]" % b",".join(lines))
