"""Holds the manifests to the listings and indexes that they were written from."""

import json
import os
from collections.abc import Iterable, Iterator, Set
from functools import partial
from itertools import product, zip_longest
from pathlib import Path
from typing import NamedTuple

from melmill.layout import KALDI, RAW, Layout
from melmill.parallel import map_in_processes
from melmill.plan import Plan
from melmill.store.archives import read_keys
from melmill.store.index import read_arrays
from melmill.store.listing import decode_id
from melmill.store.manifests import read_lines
from melmill.verify.receipts import Job


class _Cut(NamedTuple):
    id: str
    path: str
    key: str
    frames: int

    def __str__(self) -> str:
        return f"'{self.id}' ({self.frames} frames at {self.key} in {self.path})"


def home(plan: Plan, damaged: Set[Job]) -> Layout:
    """Where the output lay when its manifests were written."""
    settings = plan.settings
    for copy, split in product(settings.copies, settings.corpus):
        if (f"publish_{copy}", plan.receipts[f"publish_{copy}"]) not in damaged:
            for cut in _read(plan.layout.manifest(copy, settings.name, split)):
                return Layout(Path(cut.path).parents[2])
    return plan.layout.resolved()


def of_lhotse(
    plan: Plan, home: Layout, copies: list[str], export: str | None, threads: int
) -> Iterator[str]:
    manifests = product(copies, [*plan.settings.corpus, *plan.settings.shuffled])
    check = partial(_first_difference, plan, home, export)
    return filter(None, map_in_processes(check, manifests, threads))


def of_kaldi(plan: Plan, home: Layout) -> Iterator[str]:
    """Not by id, which Kaldi's order may have given a prefix."""
    for copy, split in product(plan.settings.copies, plan.settings.corpus):
        folder = plan.layout.kaldi_directory(copy, split)
        cuts = _expected(plan, home, copy, [split], KALDI)
        expected = ((os.fsencode(f"{c.path}:{c.key}"), b"%d" % c.frames) for c in cuts)
        found = zip(_values(folder / "feats.scp"), _values(folder / "utt2num_frames"), strict=True)
        if _tally(found) != _tally(expected):
            yield f"{folder} does not list the utterances of its archives, with their frames"


def _first_difference(
    plan: Plan, home: Layout, export: str | None, manifest: tuple[str, str]
) -> str | None:
    copy, split = manifest
    path = plan.layout.manifest(copy, plan.settings.name, split, export)
    if splits := plan.settings.shuffled.get(split):
        if _tally(_read(path)) != _tally(_expected(plan, home, copy, splits, export)):
            return f"{path} does not list the cuts of the shards of {', '.join(splits)}"
        return None
    expected = _expected(plan, home, copy, [split], export)
    for found, right in zip_longest(_read(path), expected, fillvalue="no more cuts"):
        if found != right:
            return f"{path} has {found} where its shards have {right}"
    return None


def _expected(
    plan: Plan, home: Layout, copy: str, splits: list[str], export: str | None
) -> Iterator[_Cut]:
    layout = plan.layout
    for shard in plan.shards_of(*splits):
        name = shard.name(copy)
        path = str(home.archive(export, name) if export else home.shard(copy, name))
        frames = read_arrays(layout.index(RAW, shard.raw), "placement")[0]["frames"].tolist()
        keys = read_keys(layout, export, name) if export else map(str, range(len(frames)))
        with layout.listing(shard.group.listing).open("rb") as lines:
            for line, key, count in zip(lines, keys, frames, strict=True):
                if count:
                    yield _Cut(decode_id(line), path, key, count)


def _read(path: Path) -> Iterator[_Cut]:
    for cut in map(json.loads, read_lines(path)):
        stored = cut["features"]
        yield _Cut(cut["id"], stored["storage_path"], stored["storage_key"], stored["num_frames"])


def _values(table: Path) -> Iterator[bytes]:
    with table.open("rb") as lines:
        yield from (line[:-1].partition(b" ")[2] for line in lines)


def _tally(items: Iterable[tuple[object, ...]]) -> int:
    """The same for the same items in any order, within one process."""
    return sum(hash(repr(item)) for item in items)
