"""Divides a split into shards so that as much as possible is in shards that exist."""

from collections.abc import Iterable, Iterator
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from melmill.base import digest
from melmill.config import RAW, Settings
from melmill.store import Group, Layout, Plan, load_seen, read_record
from melmill.workflow.planning.changes import is_same_audio
from melmill.workflow.planning.naming import column_digest, raw_name
from melmill.workflow.planning.sharding import assign, shard_seconds
from melmill.workflow.planning.split_table import SplitTable


class Members(NamedTuple):
    """A shard's rows in its split's table, and its names, as in `Group`."""

    rows: NDArray[np.int64]
    stem: str
    spans: str
    audio: str


class Reuse:
    def __init__(self, settings: Settings, layout: Layout, threads: int) -> None:
        self._settings, self._layout, self._threads = settings, layout, threads
        self._taken: set[str] = set()  # by raw name: no two splits share a shard
        self._fits: dict[str, bool] = {}
        self.refreshed: dict[str, NDArray[Any]] = {}
        """By raw name, the records of audio that was touched but has not changed."""

    def divide(
        self, split: str, table: SplitTable, plans: Iterable[Plan], hosts: NDArray[np.int64]
    ) -> list[Members]:
        """`plans` are the output's earlier ones, the latest first."""
        base, kept = self._best_of(table, self._divisions(split, plans))
        covered = _covered(table, kept.values())
        places = []
        for group in dict.fromkeys([*base, *kept]):
            if group in kept:
                rows = kept[group].rows
            else:
                rows = table.rows_of(self._ids(group))
                rows = rows[(rows >= 0) & ~covered[rows]]
            places.append(table.rows["id"][rows])
        by_first_row = {members.rows[0]: members for members in kept.values()}
        seconds = shard_seconds(table.rows, self._settings.shard_hours)
        shards = [
            by_first_row.get(rows[0]) or self._named(split, table, rows)
            for rows in assign(table.rows, places, seconds, hosts)
        ]
        self._taken.update(map(self._raw, shards))
        return shards

    def _divisions(self, split: str, plans: Iterable[Plan]) -> Iterator[tuple[list[Group], bool]]:
        """How this split has been divided, or one that may have borne another name; and which."""
        for plan in plans:
            for name in sorted(plan.settings.corpus, key=lambda name: name != split):
                now = self._settings.corpus.get(name)
                if name == split or not now or now.location != plan.settings.corpus[name].location:
                    yield [shard.group for shard in plan.shards_of(name)], name == split

    def _best_of(
        self, table: SplitTable, divisions: Iterable[tuple[list[Group], bool]]
    ) -> tuple[list[Group], dict[Group, Members]]:
        """The division to follow, and the shards to keep. An older one has to save some work."""
        base: list[Group] = []
        best: dict[Group, Members] = {}
        covered = _covered(table, [])
        for groups, is_own in divisions:
            if is_own and not base:
                base = groups
            known = {(group.stem, group.audio): members for group, members in best.items()}
            trial = {}
            for group in groups:
                members = known.get((group.stem, group.audio)) or self._found(group, table, covered)
                if members:
                    trial[group] = members
            now = _covered(table, trial.values())
            trial |= {
                group: members for group, members in best.items() if not now[members.rows].any()
            }
            if (now := _covered(table, trial.values())).sum() > covered.sum():
                base, best, covered = groups, trial, now
            if covered.all():
                break
        return base, best

    def _found(self, group: Group, table: SplitTable, covered: NDArray[np.bool_]) -> Members | None:
        """The group's shard, if it exists, fits the corpus, and holds something new."""
        rows = table.rows_of(self._ids(group))
        if (rows < 0).any() or covered[rows].all():
            return None
        members = Members(rows, group.stem, _spans(group.stem, table, rows), group.audio)
        return members if members.spans == group.spans and self._fit(members, table) else None

    def _named(self, split: str, table: SplitTable, rows: NDArray[np.int64]) -> Members:
        """A name that has stood for other audio is passed over: what was made of that remains."""
        spans = _spans(split, table, rows)
        names = chain([spans], (digest(spans, revision) for revision in count(1)))
        candidates = (Members(rows, split, spans, audio) for audio in names)
        return next(m for m in candidates if self._is_unused(m) or self._fit(m, table))

    def _is_unused(self, members: Members) -> bool:
        raw = self._raw(members)
        traces = self._layout.fingerprints(raw), self._layout.receipt("extract", raw)
        exists = any(path.exists() for path in (*traces, self._layout.index(RAW, raw)))
        return not exists and raw not in self._taken

    def _fit(self, members: Members, table: SplitTable) -> bool:
        """Whether a shard of this name has been extracted from the audio as it is now."""
        raw, rows = self._raw(members), table.rows[members.rows]
        if raw in self._taken or (seen := load_seen(self._layout, raw, members.audio)) is None:
            return False
        key = digest(raw, column_digest(rows["signature"]))
        if key not in self._fits:
            self._fits[key] = is_same_audio(
                seen, rows["signature"], lambda at: table.utterances(rows[at]), self._threads
            )
        touched = (seen["signature"] != rows["signature"]).any()
        if self._fits[key] and (touched or not self._layout.fingerprints(raw).exists()):
            seen["signature"] = rows["signature"]
            self.refreshed[raw] = seen
        return self._fits[key]

    def _ids(self, group: Group) -> NDArray[np.uint64]:
        ids = read_record(self._layout.listing(group.listing, "ids.npy"))
        return np.empty(0, np.uint64) if ids is None else ids

    def _raw(self, members: Members) -> str:
        return raw_name(members.stem, members.audio, self._settings)


def _spans(stem: str, table: SplitTable, rows: NDArray[np.int64]) -> str:
    return digest(stem, column_digest(table.rows["span"][rows]))


def _covered(table: SplitTable, shards: Iterable[Members]) -> NDArray[np.bool_]:
    covered = np.zeros(len(table.rows), bool)
    for members in shards:
        covered[members.rows] = True
    return covered
