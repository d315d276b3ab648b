"""A shard's utterances, one JSON array a line: estimated seconds, then the `Utterance`."""

import json
import os
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from melmill.audio import LOCATIONS, Utterance
from melmill.base.lines import encode_each

_ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False)
_decode_at = json.JSONDecoder().raw_decode

SUFFIXES = "jsonl", "paths", "ids.npy"
"""A listing, and beside it each row's files and the hash of its id."""
_END_OF_ROW = b"\0\n"
COLUMNS = "seconds", "id", "audio", "mark", *Utterance._fields[2:]

Columns = dict[str, Sequence[Any]]
"""Rows of a listing, by the fields of `Utterance`. `audio` is text, and `mark` has its kind."""


class Entry(NamedTuple):
    row: int
    """The place in the listing, in the shard's index, and the HDF5 dataset's name."""
    seconds: float
    utterance: Utterance


class Part(NamedTuple):
    """Consecutive rows of a listing, which a process can read without those before them."""

    path: Path
    rows: range
    span: range
    """Its bytes."""

    def columns(self) -> Columns:
        with self.path.open("rb") as file:
            text = os.pread(file.fileno(), len(self.span), self.span.start)
        rows = json.loads(b"[" + text.replace(b"\n", b",")[:-1] + b"]")
        return dict(zip(COLUMNS, zip(*rows, strict=True), strict=False))


def utterances(columns: Columns) -> Iterator[Utterance]:
    _, names, texts, marks, *rest = columns.values()
    audios = [LOCATIONS[mark](text) for text, mark in zip(texts, marks, strict=True)]
    return map(Utterance, names, audios, *rest)


def taken(columns: Columns, rows: Sequence[int]) -> Columns:
    return {name: [column[row] for row in rows] for name, column in columns.items()}


def parts(path: Path, size: int) -> Iterator[Part]:
    """Of `size` rows each, but for the last."""
    with path.open("rb", 1 << 20) as file:
        row = offset = 0
        while lengths := list(map(len, islice(file, size))):
            rows, span = range(row, row + len(lengths)), range(offset, offset + sum(lengths))
            yield Part(path, rows, span)
            row, offset = rows.stop, span.stop


def columns_of(seconds: Sequence[float], utterances: Sequence[Utterance]) -> Columns:
    names, audios, *rest = zip(*utterances, strict=True) if utterances else [()] * len(COLUMNS[2:])
    marks = {kind: mark for mark, kind in LOCATIONS.items()}
    texts, kinds = [audio.text for audio in audios], [marks[type(audio)] for audio in audios]
    return dict(zip(COLUMNS, (seconds, names, texts, kinds, *rest), strict=True))


def encode(columns: Columns) -> list[bytes]:
    """A line for each row."""
    seconds, *rest = columns.values()
    rows = list(zip([round(own, 3) for own in seconds], *rest, strict=True))
    return [f"{line}\n".encode() for line in encode_each(_ENCODER, rows)]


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
