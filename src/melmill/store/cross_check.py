"""Holds the manifests to the listings and indexes that they were written from."""

import json
from collections.abc import Iterable, Iterator, Set
from functools import partial
from itertools import product, zip_longest
from pathlib import Path
from typing import NamedTuple

from melmill.base import map_in_processes
from melmill.config import RAW
from melmill.store.index import read_arrays
from melmill.store.keys import stored_at
from melmill.store.layout import Layout
from melmill.store.listing import decode_id
from melmill.store.manifests import read_lines
from melmill.store.plan import JobId, Plan
from melmill.store.selection import selected


class _Cut(NamedTuple):
    id: str
    path: str
    key: str
    frames: int

    def __str__(self) -> str:
        return f"'{self.id}' ({self.frames} frames at {self.key} in {self.path})"


def original_layout(plan: Plan, damaged: Set[JobId]) -> Layout:
    """Where the output lay when its manifests were written."""
    settings = plan.settings
    for copy, split in product(settings.copies, settings.corpus):
        if (f"publish_{copy}", plan.receipts[f"publish_{copy}"]) not in damaged:
            for cut in _read(plan.layout.manifest(copy, settings.name, split)):
                return Layout(Path(cut.path).parents[2])
    return plan.layout.resolved()


def of_manifests(
    plan: Plan, home: Layout, copies: list[str], threads: int, export: str | None = None
) -> Iterator[str]:
    manifests = product(copies, plan.settings.manifests)
    check = partial(_first_difference, plan, home, export)
    return filter(None, map_in_processes(check, manifests, threads))


def _first_difference(
    plan: Plan, home: Layout, export: str | None, manifest: tuple[str, str]
) -> str | None:
    copy, split = manifest
    path = plan.layout.manifest(copy, plan.settings.name, split, export)
    joined = plan.settings.shuffled.get(split)
    expected = stored_cuts(plan, home, copy, joined or [split], export)
    if joined:
        fault = f"{path} does not list the cuts of the shards of {', '.join(joined)}"
        return None if unordered_hash(_read(path)) == unordered_hash(expected) else fault
    for found, right in zip_longest(_read(path), expected, fillvalue="no more cuts"):
        if found != right:
            return f"{path} has {found} where its shards have {right}"
    return None


def stored_cuts(
    plan: Plan, home: Layout, copy: str, splits: list[str], export: str | None
) -> Iterator[_Cut]:
    layout = plan.layout
    for shard, kept in selected(plan, *splits):
        path, keys = stored_at(plan, home, shard.name(copy), export)
        (placement,) = read_arrays(layout.index(RAW, shard.raw), "placement")
        frames = (placement["frames"] * kept).tolist()
        with layout.listing(shard.group.listing).open("rb") as lines:
            for line, key, count in zip(lines, keys, frames, strict=True):
                if count:
                    yield _Cut(decode_id(line), str(path), key, count)


def _read(path: Path) -> Iterator[_Cut]:
    for cut in map(json.loads, read_lines(path)):
        stored = cut["features"]
        yield _Cut(cut["id"], stored["storage_path"], stored["storage_key"], stored["num_frames"])


def unordered_hash(items: Iterable[tuple[object, ...]]) -> int:
    """The same for the same items in any order, within one process."""
    return sum(hash(repr(item)) for item in items)
