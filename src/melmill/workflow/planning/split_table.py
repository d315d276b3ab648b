"""Reads a split into a table of numbers in memory, and its text into temporary files."""

import os
import tempfile
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from melmill.audio import Utterance
from melmill.base import Workers
from melmill.base.files import read_range
from melmill.config import Settings
from melmill.corpus import (
    Account,
    Block,
    Hints,
    Reading,
    holds_nothing,
    is_audio_folder,
    read_blocks,
    read_corpus,
)
from melmill.errors import ConfigError, CorpusError
from melmill.store import listing
from melmill.workflow.planning.tabulating import ROW, Tabulated, tabulate, tabulate_if_free, watch

Filtered = dict[str, tuple[int, float]]

_NAME_BOUNDS = "If the rows are segments, name their bounds: `columns: {start: NAME, end: NAME}`."
_BLOCK_SIZE = 1500
_SUMMED_TOGETHER = 2000
"""Of the corpus's utterances. It decides how the filtered seconds are rounded, and so a name."""


class SplitTable:
    def __init__(
        self, settings: Settings, split: str, watched: dict[str, int], workers: Workers
    ) -> None:
        """Adds the signatures of the listings and folders that it reads to `watched`."""
        self._settings, self._split = settings, split
        self._texts = {kind: tempfile.TemporaryFile() for kind in ("line", "paths")}  # noqa: SIM115
        source, self.account = settings.corpus[split], Account()
        location = source.location
        self._hints = Hints(*(getattr(source, name) for name in Hints._fields))
        self.is_tree = "path" in location and is_audio_folder(location["path"])
        """Whether the utterances are whatever files lie in a folder."""
        tables, unbounded, count, opened = [], [], 0, dict[str, int]()
        dropped: dict[str, list[NDArray[Any]]] = {}
        for part in self._tabulated(watched, workers):
            for kind, file in self._texts.items():
                part.rows[f"{kind}_offset"] += file.tell()
                file.write(part.texts[kind])
                file.flush()
            for rows in (part.rows, *part.dropped.values()):
                rows["ordinal"] += count
            for reason, rows in part.dropped.items():
                dropped.setdefault(reason, []).append(rows)
            tables.append(part.rows.view(np.uint8))  # NumPy copies records field by field
            unbounded.append(part.unbounded)
            count += part.listed
            opened |= {path: own for path, own in part.watched.items() if path not in opened}
        if not count:
            raise holds_nothing(location, self.account)
        watched |= {path: own for path, own in opened.items() if path not in watched}
        self.filtered: Filtered = {reason: _total(rows) for reason, rows in dropped.items()}
        self.rows = np.concatenate(tables).view(ROW)
        self._by_id = np.argsort(self.rows["id"])
        self._sorted_ids = self.rows["id"][self._by_id]
        self._check()
        if self.account.columns and "start" not in source.columns:
            self._doubt_repeats(np.sort(np.concatenate(unbounded)))

    def _tabulated(self, watched: dict[str, int], workers: Workers) -> Iterator[Tabulated]:
        source = self._settings.corpus[self._split]
        reading = Reading(
            partial(watch, watched),
            self._settings.allow_commands,
            _BLOCK_SIZE,
            self._hints,
            self.account,
            os.path.abspath(self._settings.output),  # noqa: PTH100 - links stay, as in `corpus`
        )
        blocks = read_blocks(source.location, reading)
        # The first block of a listing usually settles where its relative paths start.
        for first in islice(blocks, 0 if self.is_tree else 1):
            yield tabulate(source, first)
        sent: deque[Block] = deque()

        def sending() -> Iterator[Block]:
            for block in blocks:
                sent.append(block)
                yield block

        for part in workers.map(partial(tabulate_if_free, source), sending()):
            block = sent.popleft()
            yield part or tabulate(source, block)

    def rows_of(self, ids: NDArray[np.uint64]) -> NDArray[np.int64]:
        """Where each is in the table, or -1."""
        at = np.searchsorted(self._sorted_ids, ids).clip(max=len(self.rows) - 1)
        return np.where(self._sorted_ids[at] == ids, self._by_id[at], -1)

    def files(self, row: int) -> list[bytes]:
        return listing.decode_paths(b"".join(self.text("paths", self.rows[[row]])))[0]

    def text(self, kind: Literal["line", "paths"], rows: NDArray[Any]) -> Iterator[bytes]:
        """The lines of `rows` for a listing, or their encoded files, in pieces of any size."""
        begins = rows[f"{kind}_offset"]
        ends = begins + rows[f"{kind}_bytes"]
        joins = np.flatnonzero(begins[1:] == ends[:-1])  # neighbours are read together
        begins, ends = np.delete(begins, joins + 1), np.delete(ends, joins)
        for begin, end in zip(begins.tolist(), ends.tolist(), strict=True):
            yield from read_range(self._texts[kind].fileno(), begin, end)

    def utterances(self, rows: NDArray[Any]) -> list[Utterance]:
        lines = b"".join(self.text("line", rows)).splitlines()
        return [listing.decode(0, line).utterance for line in lines]

    def place(self, row: NDArray[Any]) -> str:
        """Found by reading again, which spares every sound corpus from remembering places."""
        location = self._settings.corpus[self._split].location
        placed = read_corpus(
            location, lambda _: None, self._settings.allow_commands, **self._hints._asdict()
        )
        return next(islice(placed, int(row["ordinal"]), None))[1]

    def _doubt_repeats(self, unbounded: NDArray[np.uint64]) -> None:
        if repeats := np.count_nonzero(unbounded[1:] == unbounded[:-1]):
            cause = f"{repeats:,} row(s) have no bounds, and name a file that another row names"
            cure = "If each is meant whole, set `columns: {start: null}`."
            self.account.doubts[cause] = f"{_NAME_BOUNDS} {cure}"

    def _check(self) -> None:
        if not len(self.rows):
            raise CorpusError(
                f"Nothing is left of the split '{self._split}'. "
                "Check its source, per_supervision, and min_duration and max_duration (in seconds)."
            )
        for at in np.flatnonzero(np.diff(self._sorted_ids) == 0):
            rows = self.rows[self.rows["id"] == self._sorted_ids[at]][:2]
            one, other = self.utterances(rows)
            if one.id == other.id:
                raise CorpusError(
                    f"The id '{one.id}' occurs twice in the split '{self._split}': in "
                    f"{self.place(rows[0])} and in {self.place(rows[1])}. Rename or remove one."
                    + f" {_NAME_BOUNDS}"
                    * (bool(self.account.columns) and one.audio == other.audio)
                )
        warped = self.rows[~np.isnan(self.rows["warp"])]
        for warp, at in zip(*np.unique(warped["warp"], return_index=True), strict=True):
            try:
                self._settings.features.mel_bank(float(warp))
            except ConfigError as error:
                place = self.place(warped[at])
                raise CorpusError(f"The VTLN factor {warp} of {place}: {error}") from None


def _total(parts: list[NDArray[Any]]) -> tuple[int, float]:
    rows, total = np.concatenate(parts), 0.0
    breaks = np.flatnonzero(np.diff(rows["ordinal"] // _SUMMED_TOGETHER)) + 1
    for seconds in np.split(rows["seconds"], breaks):
        total += sum(seconds.tolist())
    return len(rows), total
