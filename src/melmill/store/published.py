"""The Lhotse manifests of an output."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, compress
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
from melmill.store.plan import Plan, Shard
from melmill.store.selection import Mask, count_rows, selected

_ROWS_PER_PART = 2048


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
            tasks = (_tasks(plan, copy, export, *own) for own in selected(plan, split))
            with atomic(path(split)) as file:
                for part, count in workers.map(call, chain.from_iterable(tasks)):
                    file.write(part)
                    counts[path(split)] += count
    for name, splits in settings.shuffled.items():
        sources = [path(split) for split in splits]
        manifests.write_shuffled(path(name), sources, count_rows(plan, name), settings.shuffle_seed)
    return counts


def _tasks(
    plan: Plan, copy: str, export: str | None, shard: Shard, kept: Mask
) -> Iterator[Callable[[], tuple[bytes, int]]]:
    layout, options = plan.layout, plan.settings.features
    raw = Index.load(layout.index(RAW, shard.raw))
    path, keys = stored_at(plan, layout.resolved(), shard.name(copy), export)
    stored = {
        # Lhotse refuses to mix a type that it does not know, as it should normalized features.
        "type": options.lhotse_type if copy == RAW else f"melmill-normalized-{options.type}",
        "num_features": plan.settings.dim(copy),
        "storage_type": "lilcom_chunky" if export or plan.settings.is_compact else "numpy_hdf5",
        "storage_path": str(path),
    }
    for part in listing.parts(layout.listing(shard.group.listing), _ROWS_PER_PART):
        rows = slice(part.rows.start, part.rows.stop)
        if kept[rows].any():
            own = raw.audio[rows], raw.placement["frames"][rows] * kept[rows], keys[rows]
            yield partial(_compressed, part, *own, options, stored)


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
