"""Two ways to tell that files have changed: a cheap signature, and a fingerprint that decides."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import xxhash

from melmill.files import checksum

MODULUS = 1 << 64
"""Signatures and fingerprints of several files add up, modulo this."""

SEEN = np.dtype([("signature", "<u8"), ("fingerprint", "<u8"), ("begin", "<i8"), ("end", "<i8")])
"""What extraction found of an utterance's files. An `end` means that it read only those bytes."""

_HEADER_BYTES = 64
_GOLDEN_RATIO = 0x9E3779B97F4A7C15


def signature(paths: Iterable[str] | Iterable[bytes]) -> int:
    """Changes with any write, copy or change of permissions. No program can set ctime back."""
    inodes = sizes = modified = changed = 0
    for path in paths:
        try:
            status = os.stat(path)  # noqa: PTH116 - several times faster, for millions of files
        except (OSError, ValueError):
            continue
        inodes += status.st_ino  # clips of one length, written within a tick, differ in no more
        sizes += status.st_size
        modified += status.st_mtime_ns
        changed += status.st_ctime_ns
    return (((inodes * _GOLDEN_RATIO + sizes) * _GOLDEN_RATIO + modified) * 3 + changed) % MODULUS


def fingerprint(paths: Iterable[str]) -> int:
    """Changes with the content alone. A file that cannot be opened adds nothing."""
    total = 0
    for path in paths:
        try:
            total += checksum(path)
        except (OSError, ValueError):
            continue
    return total % MODULUS


def fingerprint_of(content: bytes | memoryview) -> int:
    """The fingerprint of a file that has been read whole."""
    return xxhash.xxh3_64_intdigest(content)


def fingerprint_of_part(descriptor: int, part: bytes | memoryview) -> int:
    """For a segment of a long FLAC file: its frames, and the header that gives them meaning."""
    return (fingerprint_of(os.pread(descriptor, _HEADER_BYTES, 0)) + fingerprint_of(part)) % MODULUS


def fingerprint_again(paths: list[str], begin: int, end: int) -> int:
    """Over the same bytes as before."""
    if not end:
        return fingerprint(paths)
    try:
        with Path(paths[0]).open("rb", buffering=0) as file:
            return fingerprint_of_part(file.fileno(), os.pread(file.fileno(), end - begin, begin))
    except OSError:
        return 0
