"""A quick guess at a file's duration, to balance shards before any audio is decoded."""

import os
import struct

import soundfile

from melmill.audio.flac.stream import stream_info
from melmill.audio.limits import MAX_SECONDS, is_doubtful
from melmill.audio.location import File
from melmill.audio.recording import probe
from melmill.audio.wav import is_wav
from melmill.errors import Rejected

_HEAD_BYTES = 512
_TYPICAL_BYTES_PER_SECOND = 12_000
_FLAC_RATIO = 0.55


def estimate_seconds(path: str) -> float:
    """Never raises and decodes only to test a doubtful header. Bad audio may count as 0."""
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            size = os.fstat(fd).st_size
            seconds = _estimate(fd, size)
        finally:
            os.close(fd)
        if is_doubtful(seconds, size) or seconds > MAX_SECONDS:
            info = probe(File(path))
            return info.samples / info.rate
    except (OSError, ValueError, Rejected):
        return 0.0
    return seconds


def _estimate(fd: int, size: int) -> float:
    head = os.pread(fd, _HEAD_BYTES, 0)
    flac = stream_info(head)
    if flac and flac.rate and flac.total:
        return flac.total / flac.rate
    if flac and flac.rate:
        return size / (flac.rate * flac.channels * flac.bits / 8 * _FLAC_RATIO)
    if is_wav(head) and 0 < (layout := head.find(b"fmt ")) <= len(head) - 20:
        (bytes_per_second,) = struct.unpack_from("<I", head, layout + 16)
        if bytes_per_second:
            return max(0, size - head.find(b"data") - 8) / bytes_per_second
    if size and head[4:8] != b"ftyp":
        try:
            with soundfile.SoundFile(os.dup(fd)) as file:
                if (seconds := file.frames / file.samplerate) <= MAX_SECONDS:
                    return seconds
        except soundfile.LibsndfileError:
            pass
    return min(size / _TYPICAL_BYTES_PER_SECOND, MAX_SECONDS)
