"""A shard's utterances, one JSON array a line: estimated seconds, then the `Utterance`."""

import json
from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from melmill.records import Utterance

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_decode_at = json.JSONDecoder().raw_decode


class Entry(NamedTuple):
    row: int
    """The place in the listing, in the shard's index, and the HDF5 dataset's name."""
    seconds: float
    utterance: Utterance


def encode(seconds: float, utterance: Utterance) -> bytes:
    return f"{_encode((round(seconds, 3), *utterance))}\n".encode()


def decode(row: int, line: bytes) -> Entry:
    seconds, *fields = json.loads(line)
    return Entry(row, seconds, Utterance(*fields))


def decode_id(line: bytes) -> str:
    """Several times quicker than `decode`."""
    return _decode_at(line.decode(), line.index(b",") + 1)[0]


def listing_name(split: str, line_hashes: NDArray[np.uint64]) -> str:
    return f"{split}-{xxh3_64_hexdigest(line_hashes.astype('<u8').tobytes())}"


def read_listing(path: Path, rows: Container[int] | None = None) -> Iterator[Entry]:
    with path.open("rb") as file:
        for row, line in enumerate(file):
            if rows is None or row in rows:
                yield decode(row, line)
