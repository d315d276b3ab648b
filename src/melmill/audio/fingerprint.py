"""Two ways to tell that files have changed: a cheap signature, and a fingerprint that decides."""

import os
from collections.abc import Iterable, Sequence
from itertools import chain

import xxhash

from melmill.base import checksum, map_requests

UNSETTLED = 1
"""Stands for files that changed while they were read. It matches none."""

_MODULUS = 1 << 64
_HEADER_BYTES = 64
_GOLDEN_RATIO = 0x9E3779B97F4A7C15
_ORDER_FACTOR = 0xD1342543DE82EF95


def combined(values: Iterable[int]) -> int:
    """One number for several, which changes if two trade places. That of one value is itself."""
    total = 0
    for value in values:
        total = (total * _ORDER_FACTOR + value) % _MODULUS
    return total


def signature(paths: Sequence[str | bytes]) -> int:
    """Changes with any write, copy or change of permissions. No program can set ctime back."""
    return combined(map(_signature, paths))


def signatures(files: Sequence[Sequence[str | bytes]]) -> list[int]:
    """Of each list of paths. Rows that share their files ask the storage once."""
    paths = list(dict.fromkeys(chain.from_iterable(files)))
    found = dict(zip(paths, map_requests(_signature, paths), strict=True)).__getitem__
    return [found(own[0]) if len(own) == 1 else combined(map(found, own)) for own in files]


def _signature(path: str | bytes) -> int:
    try:
        status = os.stat(path)  # noqa: PTH116 - several times faster, for millions of files
    except (OSError, ValueError):
        return 0
    # Clips of one length, written within a tick of the clock, differ only in their inodes.
    identity = (status.st_ino * _GOLDEN_RATIO + status.st_size) * _GOLDEN_RATIO
    return ((identity + status.st_mtime_ns) * 3 + status.st_ctime_ns) % _MODULUS


def fingerprint(paths: Iterable[str]) -> int:
    """Changes with the content alone. It is 0 if no file can be opened."""
    return combined(map(_checksum, paths))


def _checksum(path: str) -> int:
    try:
        return checksum(path)
    except (OSError, ValueError):
        return 0


def fingerprint_of(content: bytes | memoryview) -> int:
    """The fingerprint of a file that has been read whole."""
    return xxhash.xxh3_64_intdigest(content)


def fingerprint_of_part(descriptor: int, part: bytes | memoryview) -> int:
    """For a segment of a long FLAC file: its frames, and the header that gives them meaning."""
    header = os.pread(descriptor, _HEADER_BYTES, 0)
    return (fingerprint_of(header) + fingerprint_of(part)) % _MODULUS


def has_summed_fingerprint(paths: list[str], expected: int) -> bool:
    """A stored fingerprint of a command's several files may be their plain sum."""
    return len(paths) > 1 and sum(map(_checksum, paths)) % _MODULUS == expected
