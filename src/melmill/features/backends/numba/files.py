"""Opens, reads, hashes and parses a batch of small audio files, in one call without the GIL.

It takes only the plainest FLAC and WAV files. `pipeline/loader.py` is its twin, and takes the rest.
"""

import os
from typing import Any

import numba
import numpy as np
from numba.types import ExternalFunction, intc, intp, voidptr

from melmill.audio.limits import MAX_RATE, MIN_RATE
from melmill.features.backends.numba.checksums import checksum
from melmill.features.backends.numba.compiler import Array, array, compiled, inner

OTHER, FLAC, WAV = range(3)
FILE = np.dtype(
    [(name, "i8") for name in ("format", "rate", "channels", "bits", "total")]
    + [(name, "i8") for name in ("min_block", "max_block", "begin", "end", "place")]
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
_FLAC, _RIFF, _WAVE, _FMT, _DATA, _DS64 = (
    int.from_bytes(tag) for tag in (b"fLaC", b"RIFF", b"WAVE", b"fmt ", b"data", b"ds64")
)
_PADDING, _SEEK_TABLE, _COMMENTS = 1, 3, 4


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
def _big(data: Array, at: int, size: int) -> int:
    """A number in so many bytes, or -1 beyond the end."""
    if at + size > len(data):
        return -1
    number = 0
    for i in range(size):
        number = number << 8 | data[at + i]
    return number


@inner
def _little(data: Array, at: int, size: int) -> int:
    return -1 if at + size > len(data) else _big(data[at : at + size][::-1], 0, size)


@inner
def _is_plain_block(data: Array, kind: int, begin: int, end: int) -> bool:
    if kind != _COMMENTS:
        return kind == _PADDING or (kind == _SEEK_TABLE and end > begin and (end - begin) % 18 == 0)
    at = begin + 4 + _little(data, begin, 4)
    count, at = _little(data, at, 4), at + 4
    while count > 0 and at <= end:
        count, at = count - 1, at + 4 + _little(data, at, 4)
    return count == 0 and at == end


@inner
def _is_flac(data: Array, file: Any) -> bool:
    block, at = _big(data, 4, 4), 42
    if _big(data, 0, 4) != _FLAC or block & 0x7FFFFFFF != 34:
        return False
    while not block >> 31:
        block, begin = _big(data, at, 4), at + 4
        at = begin + (block & 0xFFFFFF)
        if at + 8 > len(data) or not _is_plain_block(data, block >> 24 & 0x7F, begin, at):
            return False
    layout = _big(data, 18, 4) >> 4
    file.rate, file.channels, file.bits = layout >> 8, (layout >> 5 & 7) + 1, (layout & 31) + 1
    file.total, file.begin, file.end = _big(data, 21, 5) & (1 << 36) - 1, at, len(data)
    file.min_block, file.max_block = _big(data, 8, 2), _big(data, 10, 2)
    could_hold = file.total <= (file.end - file.begin) // 9 * file.max_block
    return bool(8 <= file.bits <= 24 and 16 <= file.min_block <= file.max_block and could_hold)


@inner
def _is_wav(data: Array, file: Any) -> bool:
    """Of one channel of 16 bits."""
    at, is_plain = 12, False
    while (
        _big(data, 0, 4) == _RIFF and _big(data, 8, 4) == _WAVE and at + 8 <= min(len(data), 4096)
    ):
        kind, size, at = _big(data, at, 4), _little(data, at + 4, 4), at + 8
        if kind == _FMT:
            file.rate, file.channels, file.bits = _little(data, at + 4, 4), 1, 16
            is_plain = (_little(data, at, 4), _little(data, at + 12, 4)) == (0x10001, 0x100002)
            is_plain &= size >= 16
        elif kind in (_DATA, _DS64):
            file.total, file.begin, file.end = size // 2, at, at + size // 2 * 2
            return is_plain and kind == _DATA and at + size <= len(data)
        at += size + size % 2
    return False


@inner
def _parse(content: Array, file: Any) -> None:
    file.format = FLAC * _is_flac(content, file) or WAV * _is_wav(content, file)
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
