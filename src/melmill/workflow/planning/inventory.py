"""Turns the corpus into groups of utterances. Nothing is written to the output until `save`."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from melmill.audio import Utterance
from melmill.audio.containers import remote
from melmill.audio.fingerprint import combined
from melmill.audio.fingerprint import signatures as signatures_of
from melmill.base import Workers, atomic, digest, map_requests, write_bytes
from melmill.base.files import file_name
from melmill.config import Settings
from melmill.config.storage import open_storage
from melmill.corpus.containers.files import forget, signature
from melmill.errors import ConfigError
from melmill.store import Group, Layout, Plan, read_listing
from melmill.store.listing import SUFFIXES, encode_paths, listing_name, read_paths
from melmill.store.plan import Inventory, earlier_plans
from melmill.store.seen import load_seen, save_seen
from melmill.version import __version__
from melmill.workflow.planning.changes import is_same_audio
from melmill.workflow.planning.hopeless import refuse_hopeless
from melmill.workflow.planning.hosts import Hosts
from melmill.workflow.planning.naming import column_digest, raw_options
from melmill.workflow.planning.outage import refuse_outage, refuse_vanished_source
from melmill.workflow.planning.reuse import Reuse
from melmill.workflow.planning.split_table import SplitTable

_WORTH_PROCESSES = 50_000
"""Files to look at. Fewer take less time than the start of a process."""


class InventoryBuilder:
    """Reads the corpus, unless sizes and times show that nothing has changed since `previous`."""

    def __init__(
        self, settings: Settings, layout: Layout, previous: Plan | None, workers: Workers
    ) -> None:
        self._settings, self._layout, self._previous = settings, layout, previous
        self._workers = workers
        self._members: list[tuple[Group, SplitTable, NDArray[np.int64]]] = []
        self._reuse = Reuse(settings, layout, workers.count)
        self._watched: dict[str, int] = {}
        """The signatures of the listings and folders that have been read."""
        open_storage(settings)
        forget()
        corpus = [*settings.to_json()["corpus"].items(), *settings.storage_options.items()]
        request = digest(
            corpus, settings.allow_commands, raw_options(settings), str(Path.cwd()), __version__
        )
        with self._workers:
            if not previous and settings.downloads:
                workers.start(_warm_up)  # a listing leaves a thread behind, and then no fork
            if previous and previous.inventory.request == request and self._is_unchanged(previous):
                self.inventory = previous.inventory
                return
            tables = {split: self._read_split(split) for split in settings.corpus}
        hosts = Hosts()
        for split in sorted(tables, key=lambda split: -tables[split].rows["seconds"].sum()):
            self._divide(split, tables[split], hosts)
        self._members.sort(key=lambda members: list(tables).index(members[0].split))
        self.inventory = Inventory(
            groups=[group for group, _, _ in self._members],
            filtered={split: table.filtered for split, table in tables.items()},
            request=request,
            watched=digest(list(self._watched)),
            signature=combined(self._watched.values()),
            accounts={split: table.account.to_json() for split, table in tables.items()},
        )

    def save(self) -> None:
        if not self._members:
            return
        watched = encode_paths(map(file_name, self._watched))
        write_bytes(self._layout.listing(self.inventory.watched, "paths"), watched)
        saved = set(self._previous.inventory.groups if self._previous else [])
        new = [m for m in self._members if m[0] not in saved or not _is_listed(self._layout, m[0])]
        with ThreadPoolExecutor(self._workers.count) as pool:
            list(pool.map(lambda members: self._save_listing(*members), new))
        for raw, seen in self._reuse.refreshed.items():
            save_seen(self._layout, raw, seen)
        self._members.clear()

    def _is_unchanged(self, previous: Plan) -> bool:
        watched = self._layout.listing(previous.inventory.watched, "paths")
        if not watched.exists():
            return False
        files = list(map(os.fsdecode, chain(*read_paths(watched))))
        if combined(map_requests(signature, files)) != previous.inventory.signature:
            return False
        shards = [(shard.group, shard.raw) for shard in previous.shards]
        is_large = sum(group.utterances for group, _ in shards) > _WORTH_PROCESSES
        is_untouched = partial(_is_untouched, self._layout)
        return all(
            self._workers.map(is_untouched, shards) if is_large else map(is_untouched, shards)
        )

    def _read_split(self, split: str) -> SplitTable:
        previous, source = self._previous, self._settings.corpus[split]
        if previous:
            refuse_vanished_source(previous, split, source)
        table = SplitTable(self._settings, split, self._watched, self._workers)
        if previous and not self._settings.accept_vanished:
            refuse_outage(previous, split, source, table)
        if self._settings.max_rejected < 1 and not self._settings.accept_vanished:
            refuse_hopeless(split, table)
        return table

    def _divide(self, split: str, table: SplitTable, hosts: Hosts) -> None:
        plans = chain([self._previous] if self._previous else [], earlier_plans(self._layout))
        shards = self._reuse.divide(split, table, plans, hosted := hosts.of(table))

        tokens = np.empty(len(table.rows), np.uint64)
        for shard in shards:
            tokens[shard.rows] = table.rows["span"][shard.rows] * np.uint64(
                int(shard.audio, 16) | 1
            )
        company = _speaker_totals(table.rows, tokens)

        for shard in shards:
            rows = table.rows.take(shard.rows)
            group = Group(
                split=split,
                stem=shard.stem,
                utterances=len(rows),
                seconds=round(float(rows["seconds"].sum()), 3),
                spans=shard.spans,
                audio=shard.audio,
                listing=listing_name(split, rows["line"]),
                speakers=column_digest(company[shard.rows]),
                named_speakers=int(np.count_nonzero(rows["speaker"])),
                signature=int(column_digest(rows["signature"]), 16),
                host=hosts.listings[hosted[shard.rows[0]]],
            )
            self._members.append((group, table, shard.rows))
            if not group.host:
                hosts.add(table, shard.rows, group.listing)

    def _save_listing(self, group: Group, table: SplitTable, members: NDArray[np.int64]) -> None:
        rows = table.rows.take(members)
        with (
            atomic(self._layout.listing(group.listing)) as lines,
            atomic(self._layout.listing(group.listing, "paths")) as files,
            atomic(self._layout.listing(group.listing, "ids.npy")) as ids,
        ):
            np.save(ids, rows["id"])
            lines.writelines(table.text("line", rows))
            files.writelines(table.text("paths", rows))


def check_speakers(settings: Settings, inventory: Inventory) -> None:
    groups = inventory.groups
    if settings.needs_speaker_stats and groups and not any(g.named_speakers for g in groups):
        raise ConfigError(
            "The CMVN options ask for speakers, but the corpus names none. Give them in utt2spk, "
            "a `speaker` column or the supervisions, or choose options that do without."
        )


def _is_listed(layout: Layout, group: Group) -> bool:
    return all(layout.listing(group.listing, suffix).exists() for suffix in SUFFIXES)


def _is_untouched(layout: Layout, shard: tuple[Group, str]) -> bool:
    """Whether the files are as both planning and extraction have found them."""
    group, raw = shard

    def lookup(rows: list[int]) -> list[Utterance]:
        entries = read_listing(layout.listing(group.listing), set(rows)) if rows else []
        return [entry.utterance for entry in entries]

    if not _is_listed(layout, group):
        return False
    files = read_paths(layout.listing(group.listing, "paths"))
    signatures = np.array(signatures_of(files), np.uint64)
    if int(column_digest(signatures), 16) != group.signature:
        return False
    if (seen := load_seen(layout, raw, group.audio)) is None:
        return True
    untouched = np.array_equal(seen["signature"], signatures)
    return untouched and is_same_audio(seen, signatures, lookup, threads=1)


def _speaker_totals(table: NDArray[Any], tokens: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """For each utterance, the sum of `tokens` over all of its speaker's."""
    keys = np.where(table["speaker"] == 0, ~table["id"], table["speaker"])
    speakers, speaker = np.unique(keys, return_inverse=True)
    totals = np.zeros(len(speakers), np.uint64)
    np.add.at(totals, speaker, tokens)
    return totals[speaker]


def _warm_up() -> None:
    """What a worker can do while the bucket is being listed."""
    remote.connect()
    import pyarrow.parquet  # noqa: F401
