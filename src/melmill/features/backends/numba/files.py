"""Opens, reads, hashes and parses a batch of small audio files, in one call without the GIL.

It takes only the plainest of them. `pipeline/loader.py` is its twin, and takes the rest.
"""

import os
from typing import Any

import numba
import numpy as np
from numba.types import ExternalFunction, intc, intp, voidptr

from melmill.audio.limits import MAX_RATE, MIN_RATE
from melmill.features.backends.numba.checksums import checksum
from melmill.features.backends.numba.compiler import Array, array, compiled, inner
from melmill.features.backends.numba.headers import is_flac, is_mp3, is_wav

OTHER, FLAC, WAV, MP3 = range(4)
FILE = np.dtype(
    [(name, "i8") for name in ("format", "rate", "channels", "bits", "total")]
    + [(name, "i8") for name in ("min_block", "max_block", "begin", "end", "place")]
    + [(name, "i8") for name in ("first", "end_sample")]
    + [("signature", "u8"), ("fingerprint", "u8")]
)
"""The file lies at `place` in the buffer, and its audio from `begin` to `end` within it."""
LARGEST_FILE = 1 << 24

_open = ExternalFunction("open", intc(voidptr, intc))
_statx = ExternalFunction("statx", intc(intc, voidptr, intc, intc, voidptr))  # alike on any CPU
_read = ExternalFunction("read", intp(intc, voidptr, intp))
_close = ExternalFunction("close", intc(intc))
_READING, _OWN_PATH, _BASIC_FACTS = os.O_RDONLY | os.O_NONBLOCK | os.O_CLOEXEC, 0x1000, 0x7FF
_MODE, _INODE, _SIZE, _CTIME, _MTIME = 3, 4, 5, 12, 14  # words of `struct statx`
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def read_files(paths: list[bytes], buffer: Array, most_samples: int) -> Array:
    """A FILE for each of the first few paths: as many as fit, and at least one."""
    files, count = np.zeros(len(paths), FILE), np.zeros(1, np.int64)
    names = np.frombuffer(b"\0".join(paths) + b"\0", np.uint8)
    _read_files(names, buffer, min(LARGEST_FILE, len(buffer)), most_samples, files, count)
    return files[: count[0]]


def parse_files(buffer: Array, places: Array, sizes: Array, most_samples: int) -> Array:
    """The same for files that lie in `buffer` already. They have no signature."""
    files, count = np.zeros(len(places), FILE), np.zeros(1, np.int64)
    files["place"], files["end"] = places, sizes
    _parse_files(buffer, most_samples, files, count)
    return files[: count[0]]


@inner
def _parse(content: Array, file: Any) -> None:
    file.format = (
        FLAC * is_flac(content, file) or WAV * is_wav(content, file) or MP3 * is_mp3(content, file)
    )
    file.fingerprint = checksum(content)
    if not (file.fingerprint and file.total and MIN_RATE <= file.rate <= MAX_RATE):
        file.format = OTHER


@inner
def _signature(status: Array) -> Any:
    """As `audio.fingerprint.signature`."""
    second, fraction = np.uint64(10**9), np.uint64(2**32 - 1)
    mtime = status[_MTIME] * second + (status[_MTIME + 1] & fraction)
    ctime = status[_CTIME] * second + (status[_CTIME + 1] & fraction)
    identity = (status[_INODE] * _GOLDEN_RATIO + status[_SIZE]) * _GOLDEN_RATIO
    return (identity + mtime) * np.uint64(3) + ctime


@compiled(
    *(array("uint8"), array("uint8", writable=True), numba.intp, numba.intp),
    *(numba.from_dtype(FILE)[::1], array("int64", writable=True)),
)
def _read_files(
    names: Array, buffer: Array, largest: int, most_samples: int, files: Array, count: Array
) -> None:
    status, name, place, samples = np.zeros(32, np.uint64), 0, 0, 0
    for file in files:
        descriptor, size = _open(names[name:].ctypes, _READING), 0
        while names[name]:
            name += 1
        if descriptor >= 0:
            if _statx(descriptor, names[name:].ctypes, _OWN_PATH, _BASIC_FACTS, status.ctypes) == 0:
                is_regular = np.int64(status[_MODE]) >> 44 & 15 == 8
                size = (
                    int(np.int64(status[_SIZE])) if is_regular and status[_SIZE] <= largest else 0
                )
            content = buffer[place : place + size]
            is_read = size == len(content) and _read(descriptor, content.ctypes, size) == size
            _close(descriptor)
            if size > len(content):
                return
            if is_read:
                _parse(content, file)
                file.signature = _signature(status)
        if file.format:
            file.place, place, samples = place, (place + size + 15) // 16 * 16, samples + file.total
        name += 1
        count[0] += 1
        if samples >= most_samples:
            return


@compiled(
    *(array("uint8", writable=True), numba.intp),
    *(numba.from_dtype(FILE)[::1], array("int64", writable=True)),
)
def _parse_files(buffer: Array, most_samples: int, files: Array, count: Array) -> None:
    samples = 0
    for file in files:
        _parse(buffer[file.place : file.place + file.end], file)
        samples += file.total if file.format else 0
        count[0] += 1
        if samples >= most_samples:
            return
