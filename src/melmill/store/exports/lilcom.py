"""Archives and manifests of Lhotse's `lilcom_chunky`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from melmill.base import chain_in_threads
from melmill.config.settings import TICK_POWER
from melmill.errors import require
from melmill.features.lilcom import CHUNK_FRAMES, OutOfRange
from melmill.store import cross_check, published
from melmill.store.compact import CompactRows
from melmill.store.exports.export import Export
from melmill.store.index import DamagedError
from melmill.store.listing import read_listing
from melmill.store.rows import Rows
from melmill.store.shard import ShardReader

_FRAMES_AT_ONCE = 64 * CHUNK_FRAMES


def _write_archive(
    shard: ShardReader, listing: Path, file: BinaryIO, threads: int
) -> dict[int, str]:
    keys: dict[int, list[int]] = {}  # the first chunk's offset, then each chunk's size
    encode = partial(_encode, shard, listing)
    for row, content, sizes in chain_in_threads(
        encode, shard.batches(_FRAMES_AT_ONCE), threads, depth=64
    ):
        keys.setdefault(row, [file.tell()]).extend(sizes)
        file.write(content)
    return {row: ",".join(map(str, numbers)) for row, numbers in keys.items()}


def _encode(
    shard: ShardReader, listing: Path, rows: list[int]
) -> Iterator[tuple[int, memoryview, list[int]]]:
    """A compact shard's values come out as they are, since they keep their tick."""
    from melmill.features.backends.numba.lilcom import encode

    tick_power = shard.index.about.get("tick_power", TICK_POWER)
    for row in rows:
        values = shard.checked(row)
        for first in range(0, len(values), _FRAMES_AT_ONCE):
            # Validation reports values that are not finite, and fails the run.
            frames = values[first : first + _FRAMES_AT_ONCE].astype(np.float32, copy=False)
            frames[~np.isfinite(frames)] = 0
            try:
                content, bounds = encode(frames, np.array([0]), np.array([len(frames)]), tick_power)
            except OutOfRange:
                (entry,) = read_listing(listing, {row})
                raise OutOfRange(tick_power, row, f"'{entry.utterance.id}'") from None
            yield row, content.data, np.diff(bounds).tolist()


def _holds(file: BinaryIO, key: str, values: Rows) -> bool:
    bounds = np.cumsum(list(map(int, key.split(","))))
    if len(bounds) - 1 != -(-len(values) // CHUNK_FRAMES):
        return False
    found = CompactRows(file, bounds, len(values), values[:1].shape[1])
    pieces = (slice(at, at + _FRAMES_AT_ONCE) for at in range(0, len(values), _FRAMES_AT_ONCE))
    try:
        return all(np.allclose(found[at], values[at], atol=2**TICK_POWER) for at in pieces)
    except DamagedError:
        return False


LILCOM = Export(
    name="lilcom",
    suffix="lca",
    bytes_per_value=1.5,
    threads=4,
    write_archive=_write_archive,
    holds=_holds,
    files=lambda layout, settings: layout.manifests(settings, settings.copies, "lilcom"),
    write_files=lambda plan, threads: published.write_manifests(
        plan, plan.settings.copies, threads, "lilcom"
    ),
    disagreements=lambda plan, home, threads: cross_check.of_manifests(
        plan, home, plan.settings.copies, threads, "lilcom"
    ),
    has_manifests=True,
    check=lambda settings: require(
        settings.features.use_log_fbank,
        "lilcom rounds values to steps of 1/32, which ruins filter energies without the "
        "logarithm. Remove it from `export`, or set use_log_fbank.",
    ),
)
