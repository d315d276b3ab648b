"""The Lhotse manifests of an output."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import compress, islice
from operator import call
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from melmill.base import Json, Workers, atomic
from melmill.base.allocator import without_collections
from melmill.base.lines import count_lines
from melmill.config import RAW
from melmill.features.types import FeatureType
from melmill.store import listing, manifests
from melmill.store.cut_lines import cut_lines
from melmill.store.index import Index
from melmill.store.keys import stored_at
from melmill.store.plan import Plan
from melmill.store.selection import Mask, count_rows, selected

_ROWS_PER_PART = 2048
_TASKS_PER_WORKER = 3  # more would end more evenly, but each reads its shard's index
_MOST_PARTS = 32  # in a task, whose result waits in memory


def write_manifests(plan: Plan, copies: list[str], threads: int, export: str | None = None) -> None:
    """They point into the shards or, with `export`, into its lilcom archives."""
    for copy in copies:
        write_copy(plan, copy, threads, export)


def write_copy(plan: Plan, copy: str, threads: int, export: str | None = None) -> dict[Path, int]:
    """Returns the number of lines in the manifest of each split and subset."""
    settings, counts = plan.settings, Counter[Path]()
    path = partial(plan.layout.manifest, copy, settings.name, export=export)
    with Workers(threads) as workers:
        for split in [*settings.corpus, *settings.subsets]:
            tasks = _tasks(plan, copy, export, split, threads)
            with atomic(path(split)) as file:
                for part, count in workers.map(call, tasks):
                    file.write(part)
                    counts[path(split)] += count
    for name, splits in settings.shuffled.items():
        sources = [path(split) for split in splits]
        manifests.write_shuffled(path(name), sources, count_rows(plan, name), settings.shuffle_seed)
    return counts


def _tasks(
    plan: Plan, copy: str, export: str | None, split: str, threads: int
) -> Iterator[Callable[[], tuple[bytes, int]]]:
    shards = list(selected(plan, split))
    rows = sum(len(kept) for _, kept in shards) / _TASKS_PER_WORKER / threads
    size = min(math.ceil(rows / _ROWS_PER_PART), _MOST_PARTS)
    for shard, kept in shards:
        for first in range(0, math.ceil(len(kept) / _ROWS_PER_PART), size):
            yield partial(_members, plan.of_shard(shard.raw), copy, export, kept, first, size)


def _members(
    plan: Plan, copy: str, export: str | None, kept: Mask, first: int, count: int
) -> tuple[bytes, int]:
    """For some parts of the plan's one shard: their gzip members, and their lines."""
    layout, options, (shard,) = plan.layout, plan.settings.features, plan.shards
    raw = Index.load(layout.index(RAW, shard.raw))
    path, keys = stored_at(plan, layout.resolved(), shard.name(copy), export)
    stored = {
        # Lhotse refuses to mix a type that it does not know, as it should normalized features.
        "type": options.lhotse_type if copy == RAW else f"melmill-normalized-{options.type}",
        "num_features": plan.settings.dim(copy),
        "storage_type": "lilcom_chunky" if export or plan.settings.is_compact else "numpy_hdf5",
        "storage_path": str(path),
    }
    parts, done = listing.parts(layout.listing(shard.group.listing), _ROWS_PER_PART), []
    for part in islice(parts, first, first + count):
        rows = slice(part.rows.start, part.rows.stop)
        if kept[rows].any():
            own = raw.audio[rows], raw.placement["frames"][rows] * kept[rows], keys[rows]
            done.append(_compressed(part, *own, options, stored))
    return b"".join(member for member, _ in done), sum(lines for _, lines in done)


@without_collections()
def _compressed(
    part: listing.Part,
    audio: NDArray[Any],
    frames: NDArray[Any],
    keys: list[str],
    options: FeatureType,
    stored: Json,
) -> tuple[bytes, int]:
    listed = listing.utterances(part.columns())
    is_written = (written := frames > 0).tolist()
    utterances, keys = list(compress(listed, is_written)), list(compress(keys, is_written))
    lines = cut_lines(utterances, audio[written], frames[written], keys, options, stored)
    text = "".join(lines).encode()
    return manifests.compress(text), count_lines(text)
