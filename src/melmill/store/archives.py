"""What the exports' archives share: reading the shard that one copies, and the keys beside it."""

from collections.abc import Iterator, Mapping
from typing import Any

import xxhash
from numpy.typing import NDArray

from melmill.files import write_bytes
from melmill.layout import Layout
from melmill.plan import Plan
from melmill.store.index import Index, damaged
from melmill.store.shard import ShardReader


def open_source(plan: Plan, name: str) -> ShardReader:
    copy = plan.shard(name).copy_named(name)
    return ShardReader(plan.layout.shard(copy, name), Index.load(plan.layout.index(copy, name)))


def checked_chunks(shard: ShardReader, row: int, frames: int) -> Iterator[NDArray[Any]]:
    """An utterance, `frames` at a time. Damage must not pass into a file that then checks out."""
    values, state = shard[row], xxhash.xxh3_64()
    try:
        for first in range(0, len(values), frames):
            chunk = values[first : first + frames]
            state.update(chunk.data)
            yield chunk
    except EOFError:
        pass  # what has been read cannot match
    if state.intdigest() != shard.index.placement["checksum"][row]:
        raise damaged(f"Dataset {row} of {shard.path}", "differs from what was written")


def write_keys(plan: Plan, export: str, name: str, keys: Mapping[int, str]) -> None:
    """Where each row lies in the archive, one a line. A rejected row's line is empty."""
    rows = range(plan.shard(name).group.utterances)
    lines = "".join(f"{keys.get(row, '')}\n" for row in rows)
    write_bytes(plan.layout.archive_keys(export, name), lines.encode())


def read_keys(layout: Layout, export: str, name: str) -> list[str]:
    return layout.archive_keys(export, name).read_text().splitlines()
