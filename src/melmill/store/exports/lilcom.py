"""Archives and manifests of Lhotse's `lilcom_chunky`."""

from pathlib import Path
from typing import Any, BinaryIO

import lilcom
import numpy as np
from numpy.typing import NDArray

from melmill.base import chunked, map_in_processes
from melmill.errors import require
from melmill.store import cross_check, published
from melmill.store.exports.export import Export
from melmill.store.rows import Rows
from melmill.store.shard import ShardReader

_CHUNK_FRAMES = 500  # fixed by Lhotse's reader
_TICK_POWER = -5  # Lhotse's default: values move by up to 2 ** -6
_CHUNKS_PER_TASK = 128


def _write_archive(shard: ShardReader, _: Path, file: BinaryIO, threads: int) -> dict[int, str]:
    keys: dict[int, list[int]] = {}  # the first chunk's offset, then each chunk's size
    rows = shard.stored_rows()
    chunks = ((row, chunk) for row in rows for chunk in shard.checked_chunks(row, _CHUNK_FRAMES))
    for done in map_in_processes(_compress, chunked(chunks, _CHUNKS_PER_TASK), threads):
        for row, content in done:
            keys.setdefault(row, [file.tell()]).append(len(content))
            file.write(content)
    return {row: ",".join(map(str, numbers)) for row, numbers in keys.items()}


def _compress(chunks: list[tuple[int, NDArray[Any]]]) -> list[tuple[int, bytes]]:
    # lilcom raises on values that are not finite. Validation reports them, and fails the run.
    finite = ((row, np.nan_to_num(chunk, posinf=0, neginf=0)) for row, chunk in chunks)
    return [(row, lilcom.compress(chunk, _TICK_POWER)) for row, chunk in finite]


def _holds(file: BinaryIO, key: str, values: Rows) -> bool:
    offset, *sizes = map(int, key.split(","))
    file.seek(offset)
    done = 0
    for size in sizes:
        found = lilcom.decompress(file.read(size))
        expected = values[done : done + len(found)]
        if found.shape != expected.shape or not np.allclose(found, expected, atol=2**_TICK_POWER):
            return False
        done += len(found)
    return done == len(values)


LILCOM = Export(
    name="lilcom",
    suffix="lca",
    bytes_per_value=1.5,
    threads=4,
    write_archive=_write_archive,
    holds=_holds,
    files=lambda layout, settings: layout.manifests(settings, settings.copies, "lilcom"),
    write_files=lambda plan, threads: published.write_manifests(
        plan, plan.settings.copies, threads, "lilcom", "lilcom_chunky"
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
