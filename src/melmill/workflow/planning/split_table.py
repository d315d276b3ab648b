"""Reads a split into a table of numbers in memory, and its text into temporary files."""

import os
import tempfile
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from melmill.audio import Utterance
from melmill.base import Workers
from melmill.base.files import read_range
from melmill.config import Settings
from melmill.corpus import (
    PLACE,
    Account,
    Hints,
    Homebound,
    Reading,
    holds_nothing,
    is_audio_folder,
    read_blocks,
    read_corpus,
)
from melmill.corpus.containers import bucket
from melmill.errors import ConfigError, CorpusError
from melmill.store import listing
from melmill.workflow.planning.selection import excluded_ids
from melmill.workflow.planning.tabulating import ROW, Tabulated, spread, tabulate, watch

Filtered = dict[str, tuple[int, float]]

_NAME_BOUNDS = "If the rows are segments, name their bounds: `columns: {start: NAME, end: NAME}`."
_BLOCK_SIZE = 1500
_SAMPLE = 100
_SUMMED_TOGETHER = 2000
"""Of the corpus's utterances. It decides how the filtered seconds are rounded, and so a name."""


class Part(NamedTuple):
    """One of a split's paths."""

    location: dict[str, str]
    ordinals: range
    is_tree: bool
    """Whether the utterances are whatever files lie in a folder."""


class SplitTable:
    def __init__(
        self, settings: Settings, split: str, watched: dict[str, int], workers: Workers
    ) -> None:
        """Adds the signatures of the listings and folders that it reads to `watched`."""
        self._settings, self._split, self._source = settings, split, settings.corpus[split]
        self._texts = {kind: tempfile.TemporaryFile() for kind in ("line", "paths")}  # noqa: SIM115
        self._hints = Hints(*(getattr(self._source, name) for name in Hints._fields))
        self.account, self.parts = Account(), list[Part]()
        if isinstance(file := self._source.exclude, str):
            watch(watched, file)
            if not Path(file).is_file():
                raise CorpusError(
                    f"corpus.{split}.exclude names {file}, which is no file. Correct the path or, "
                    "if it is an id, put it in square brackets."
                )
        excluded = excluded_ids(self._source)
        records, count, taken, opened = bytearray(), 0, 0, dict[str, int]()
        dropped: dict[str, list[NDArray[Any]]] = {}
        for location in self._source.parts:
            first, is_tree = count, "path" in location and is_audio_folder(location["path"])
            for block in self._tabulated(location, is_tree, watched, workers):
                self._append(block, count)
                for reason, rows in block.dropped.items():
                    dropped.setdefault(reason, []).append(rows)
                records += block.rows.data  # it grows in place, so the rows are never held twice
                count, taken = count + block.listed, taken + block.taken
                opened |= {path: own for path, own in block.watched.items() if path not in opened}
            if count == first:
                raise holds_nothing(location, self.account)
            self.parts.append(Part(location, range(first, count), is_tree))
        watched |= {path: own for path, own in opened.items() if path not in watched}
        self.filtered: Filtered = {reason: _total(rows) for reason, rows in dropped.items()}
        self.rows = np.frombuffer(records, ROW)
        self._sorted_ids = np.sort(self.rows["id"])
        self._check()
        self._doubt_repeats()
        self._account_for_selection(count, taken, len(excluded))

    def _append(self, block: Tabulated, listed_before: int) -> None:
        for kind, file in self._texts.items():
            block.rows[f"{kind}_offset"] += file.tell()
            file.write(block.texts[kind])
            file.flush()
        for rows in (block.rows, *block.dropped.values()):
            rows["ordinal"] += listed_before

    def _tabulated(
        self, location: dict[str, str], is_tree: bool, watched: dict[str, int], workers: Workers
    ) -> Iterator[Tabulated]:
        source = self._source
        reading = Reading(
            partial(watch, watched),
            self._settings.allow_commands,
            _BLOCK_SIZE,
            self._hints,
            self.account,
            os.path.abspath(self._settings.output),  # noqa: PTH100 - links stay, as in `corpus`
            workers.map,
            workers.count,
        )
        blocks = read_blocks(location, reading)
        # The first block of a listing usually settles where its relative paths start.
        for block in islice(blocks, 0 if is_tree else 1):
            yield (first := tabulate(source, block))
            if any(bucket.listed_with(folder) > _BLOCK_SIZE for folder in first.watched):
                workers = Workers(1)  # or each would list all those objects again
        for stays, run in groupby(blocks, lambda block: isinstance(block, Homebound)):
            yield from spread(source, run, Workers(1) if stays else workers)

    @cached_property
    def _by_id(self) -> NDArray[np.int64]:
        return np.argsort(self.rows["id"])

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
        ordinal = int(row["ordinal"])
        part = next(part for part in self.parts if ordinal in part.ordinals)
        placed = read_corpus(
            part.location, lambda _: None, self._settings.allow_commands, **self._hints._asdict()
        )
        return next(islice(placed, ordinal - part.ordinals.start, None))[1]

    def _doubt_repeats(self) -> None:
        """Rows without ids would have repeated one."""
        roles = dict(self.account.columns)
        if "id" not in roles or "start" in roles or "start" in self._source.columns:
            return
        is_first = np.diff(self.rows["ordinal"], prepend=-1) != 0  # of what a row is cut into
        at = np.flatnonzero(is_first & (self.rows["start"] == 0))
        recordings = np.sort(self.rows["recording"][at])
        repeated = recordings[1:][recordings[1:] == recordings[:-1]][:_SAMPLE]
        at = at[np.isin(self.rows["recording"][at], repeated)]
        seen: dict[object, str] = {}
        for u in self.utterances(self.rows[at[: 10 * _SAMPLE]]):
            is_whole = self._source.window or not u.recording_id
            if is_whole and (other := seen.setdefault((u.audio, u.channel), u.id)) != u.id:
                cause = f"rows such as '{other}' and '{u.id}' name one file, and no bounds in it"
                cure = "If each is meant whole, set `columns: {start: null}`."
                self.account.doubts[cause] = f"{_NAME_BOUNDS} {cure}"
                return

    def _account_for_selection(self, listed: int, taken: int, excluded: int) -> None:
        remarks, fraction = self.account.remarks, self._source.fraction
        if fraction < 1:
            remarks.append(f"fraction {fraction:g} takes {taken:,} of {listed:,}")
        if excluded:
            found, _ = self.filtered.get("exclude", (0, 0))
            remarks.append(f"exclude lists {excluded:,} id(s) and leaves out {found:,}")
            if not found and fraction == 1:
                self.account.doubts["none of the ids in `exclude` is in the split"] = (
                    "Spell the ids as the report does, or remove `exclude` from this split."
                )

    def _check(self) -> None:
        if not len(self.rows):
            raise CorpusError(
                f"Nothing is left of the split '{self._split}'. Check its source, fraction, "
                "exclude, per_supervision, and min_duration and max_duration (in seconds)."
            )
        for at in np.flatnonzero(np.diff(self._sorted_ids) == 0):
            rows = self.rows[self.rows["id"] == self._sorted_ids[at]][:2]
            one, other = self.utterances(rows)
            if one.id == other.id:
                cure = self._cure_for_repeat(one.audio == other.audio)
                raise CorpusError(
                    f"The id '{one.id}' occurs twice in the split '{self._split}': in "
                    f"{self.place(rows[0])} and in {self.place(rows[1])}. {cure}"
                )
        warped = self.rows[~np.isnan(self.rows["warp"])]
        for warp, at in zip(*np.unique(warped["warp"], return_index=True), strict=True):
            try:
                self._settings.features.mel_bank(float(warp))
            except ConfigError as error:
                place = self.place(warped[at])
                raise CorpusError(f"The VTLN factor {warp} of {place}: {error}") from None

    def _cure_for_repeat(self, is_same_audio: bool) -> str:
        cures = ["Rename or remove one."]
        if is_same_audio and self.account.columns:
            cures.append(_NAME_BOUNDS)
        elif self.account.has_places:
            cures.append(f"Or name each by its container, with `columns: {{id: {PLACE}}}`.")
            if len(self.parts) > 1:
                cures.append("For that, give like-named containers as one path: `{de,en}/*.tar`.")
        elif sum(part.is_tree for part in self.parts) > 1:
            cures.append("Or give the folder above both, whose ids keep them apart.")
        return " ".join(cures)


def _total(parts: list[NDArray[Any]]) -> tuple[int, float]:
    rows, total = np.concatenate(parts), 0.0
    breaks = np.flatnonzero(np.diff(rows["ordinal"] // _SUMMED_TOGETHER)) + 1
    for seconds in np.split(rows["seconds"], breaks):
        total += sum(seconds.tolist())
    return len(rows), total
