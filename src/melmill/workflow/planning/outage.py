"""Tells audio that was removed from audio whose disk is not mounted."""

import os
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import filterfalse
from pathlib import Path

import numpy as np

from melmill.audio.containers.remote import is_url
from melmill.config import Source
from melmill.corpus.containers import files
from melmill.corpus.containers.patterns import fixed_folders, is_pattern
from melmill.errors import CorpusError
from melmill.store import Plan, Shard, load_seen, read_record
from melmill.store.listing import read_paths
from melmill.workflow.planning.split_table import SplitTable

_FOLDERS_NAMED = 5


def refuse_vanished_source(previous: Plan, split: str, source: Source) -> None:
    """Otherwise the reader would ask for another `corpus` in the config."""
    before = previous.settings.corpus.get(split)
    if not before or before.location != source.location:
        return
    for path in map(Path, filterfalse(is_url, map(_holder, source.paths))):
        if not (path.is_file() or _has_entries(path)):
            count = sum(shard.group.utterances for shard in previous.shards_of(split))
            share = "Some of the" if len(source.parts) > 1 else "All"
            raise CorpusError(
                f"{share} {count:,} utterances of the split '{split}' have vanished since the last "
                f"run: {path} is empty or gone. The output is untouched. If a disk is not mounted, "
                "mount it and run again. If the split was moved or removed, say so in `corpus`."
            )


def _holder(path: str) -> str:
    """The file or folder that a source cannot do without."""
    is_matched = is_pattern(path) and not files.exists(path)
    return files.outermost(min(fixed_folders(path)) if is_matched else path)


def refuse_outage(previous: Plan, split: str, source: Source, table: SplitTable) -> None:
    """Stop if audio of the previous plan has vanished together with its folder."""
    lost: Counter[Path] = Counter()
    total = 0
    for name, before in previous.settings.corpus.items():
        if before.location == source.location or name == split:
            is_tree = set(before.paths) <= set(source.paths) and any(p.is_tree for p in table.parts)
            for shard in previous.shards_of(name):
                total += shard.group.utterances
                lost.update(_lost_folders(previous, shard, table, is_tree))
    _missing_folder.cache_clear()
    if lost:
        places = [f"{count:,} from {folder}" for folder, count in lost.most_common(_FOLDERS_NAMED)]
        places += ["more elsewhere"] * (len(lost) > _FOLDERS_NAMED)
        raise CorpusError(
            f"The audio of {lost.total():,} of the {total:,} utterances of the split '{split}' has "
            f"vanished since the last run, and its folder is empty or gone: {', '.join(places)}. "
            "The output is untouched. If a disk is not mounted, mount it and run again. If the "
            "audio was removed on purpose, run once with --config accept_vanished=true."
        )


def _lost_folders(previous: Plan, shard: Shard, table: SplitTable, is_tree: bool) -> Iterator[Path]:
    """A folder for each utterance that has vanished. A row deleted from a listing is an edit."""
    layout, group = previous.layout, shard.group
    if (ids := read_record(layout.listing(group.listing, "ids.npy"))) is None:
        return
    rows = table.rows_of(ids)
    suspect = (rows < 0) & is_tree
    if (seen := load_seen(layout, shard.raw, group.audio)) is not None:
        suspect |= (rows >= 0) & (table.rows["signature"][rows] != seen["signature"])
        suspect &= seen["fingerprint"] != 0
    paths = layout.listing(group.listing, "paths")
    if not (suspect.any() and paths.exists()) or len(before := read_paths(paths)) != len(ids):
        return
    for at in np.flatnonzero(suspect).tolist():
        listed = rows[at] >= 0
        if listed and not set(table.files(rows[at])) <= set(before[at]):
            continue  # the listing names other audio now
        folders = (_lost_folder(Path(os.fsdecode(file)), listed) for file in before[at])
        if folder := next(filter(None, folders), None):
            yield folder


def _lost_folder(file: Path, listed: bool) -> Path | None:
    if os.path.exists(file):  # noqa: PTH110 - pathlib's raises on a stale mount
        return None
    if os.path.islink(file):  # noqa: PTH114
        return _missing_folder(Path(os.path.realpath(file)).parent, expected=True)
    return _missing_folder(file.parent, listed)


@lru_cache(1024)
def _missing_folder(folder: Path, expected: bool) -> Path | None:
    """The topmost that is empty or gone. Gone counts only if a listing or a link expects it."""
    gone = None
    for place in (folder, *folder.parents):
        if os.path.isdir(place):  # noqa: PTH112
            if not _has_entries(place):
                return place
            return gone if expected else None
        gone, expected = place, expected or os.path.islink(place)  # noqa: PTH114
    return gone


def _has_entries(folder: Path) -> bool:
    return any(folder.glob("[!.]*"))
