"""Two ways to tell that files have changed: a cheap signature, and a fingerprint that decides."""

import os
from collections.abc import Iterable

import numpy as np
import xxhash

from melmill.files import checksum

MODULUS = 1 << 64
"""Signatures and fingerprints of several files add up, modulo this."""

SEEN = np.dtype([("signature", "<u8"), ("fingerprint", "<u8")])
"""What extraction found of an utterance's files."""

_GOLDEN_RATIO = 0x9E3779B97F4A7C15


def signature(paths: Iterable[str] | Iterable[bytes]) -> int:
    """Changes with any write, copy or change of permissions. No program can set ctime back."""
    total = 0
    for path in paths:
        try:
            status = os.stat(path)  # noqa: PTH116 - several times faster, for millions of files
        except (OSError, ValueError):
            continue
        total += (status.st_size * _GOLDEN_RATIO + status.st_mtime_ns) * 3 + status.st_ctime_ns
    return total % MODULUS


def fingerprint(paths: Iterable[str]) -> int:
    """Changes with the content alone. A file that cannot be opened adds nothing."""
    total = 0
    for path in paths:
        try:
            total += checksum(path)
        except (OSError, ValueError):
            continue
    return total % MODULUS


def fingerprint_of(content: bytes) -> int:
    """The fingerprint of a file that has been read whole."""
    return xxhash.xxh3_64_intdigest(content)
