"""A shard's utterances, one JSON array a line: estimated seconds, then the `Utterance`."""

import json
from collections.abc import Container, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from melmill.audio import LOCATIONS, Utterance

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_decode_at = json.JSONDecoder().raw_decode

SUFFIXES = "jsonl", "paths", "ids.npy"
"""A listing, and beside it each row's files and the hash of its id."""
_END_OF_ROW = b"\0\n"


class Entry(NamedTuple):
    row: int
    """The place in the listing, in the shard's index, and the HDF5 dataset's name."""
    seconds: float
    utterance: Utterance


def encode(seconds: float, utterance: Utterance) -> bytes:
    name, audio, *rest = utterance
    place = utterance.audio.text, _mark(type(audio))
    return f"{_encode((round(seconds, 3), name, *place, *rest))}\n".encode()


@cache
def _mark(kind: type) -> bool | str:
    return {known: mark for mark, known in LOCATIONS.items()}[kind]


def decode(row: int, line: bytes) -> Entry:
    seconds, name, audio, mark, *rest = json.loads(line)
    return Entry(row, seconds, Utterance(name, LOCATIONS[mark](audio), *rest))


def decode_id(line: bytes) -> str:
    """Several times quicker than `decode`."""
    return _decode_at(line.decode(), line.index(b",") + 1)[0]


def listing_name(split: str, line_hashes: NDArray[np.uint64]) -> str:
    return f"{split}-{xxh3_64_hexdigest(line_hashes.astype('<u8').tobytes())}"


def encode_paths(files: Iterable[bytes]) -> bytes:
    return b"\0".join(files) + _END_OF_ROW


def decode_paths(content: bytes) -> list[list[bytes]]:
    """The files of each row."""
    if not content.endswith(_END_OF_ROW):  # rows without a mark have one file each
        return [[file] for file in content.split(b"\0")[:-1]]
    return [row.split(b"\0") if row else [] for row in content.split(_END_OF_ROW)[:-1]]


def read_paths(path: Path) -> list[list[bytes]]:
    return decode_paths(path.read_bytes())


def read_listing(path: Path, rows: Container[int] | None = None) -> Iterator[Entry]:
    with path.open("rb") as file:
        for row, line in enumerate(file):
            if rows is None or row in rows:
                yield decode(row, line)
