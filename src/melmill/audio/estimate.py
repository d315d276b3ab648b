"""A quick guess at a file's duration, to balance shards before any audio is decoded."""

import os
import struct
from collections.abc import Callable
from typing import Any

import soundfile

from melmill.audio.flac.stream import stream_info
from melmill.audio.limits import MAX_SECONDS, is_doubtful
from melmill.audio.location import File, Location
from melmill.audio.mp3 import stated_seconds
from melmill.audio.recording import probe
from melmill.audio.wav import is_wav
from melmill.errors import Rejected

HEAD_BYTES = 512
_TYPICAL_BYTES_PER_SECOND = 12_000
_FLAC_RATIO = 0.55


def estimate(audio: Location) -> float:
    known = audio.seconds()
    return known.value if known else sum(map(estimate_seconds, audio.files()))


def header_seconds(audio: Location) -> float:
    """0 where there is only a guess."""
    known = audio.seconds()
    return estimate(audio) if isinstance(audio, File) or (known and not known.is_guess) else 0.0


def estimate_seconds(path: str) -> float:
    """Never raises and decodes only to test a doubtful header. Bad audio may count as 0."""
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            size = os.fstat(fd).st_size
            seconds = from_header(os.pread(fd, HEAD_BYTES, 0), size, lambda: os.dup(fd))
        finally:
            os.close(fd)
        if is_doubtful(seconds, size) or seconds > MAX_SECONDS:
            info = probe(File(path))
            return info.samples / info.rate
    except (OSError, ValueError, Rejected):
        return 0.0
    return seconds


def from_header(head: bytes, size: int, opened: Callable[[], Any] | None) -> float:
    """`opened` gives the file to libsndfile, for formats other than FLAC, WAV and MP3."""
    flac = stream_info(head)
    if flac and flac.rate and flac.total:
        return flac.total / flac.rate
    if flac and flac.rate:
        return size / (flac.rate * flac.channels * flac.bits / 8 * _FLAC_RATIO)
    if is_wav(head) and 0 < (layout := head.find(b"fmt ")) <= len(head) - 20:
        (bytes_per_second,) = struct.unpack_from("<I", head, layout + 16)
        if bytes_per_second:
            return max(0, size - head.find(b"data") - 8) / bytes_per_second
    if (seconds := stated_seconds(head, size)) and seconds <= MAX_SECONDS:
        return seconds
    if opened and size and head[4:8] != b"ftyp":
        try:
            with soundfile.SoundFile(opened()) as file:
                if (seconds := file.frames / file.samplerate) <= MAX_SECONDS:
                    return seconds
        except soundfile.LibsndfileError:
            pass
    return min(size / _TYPICAL_BYTES_PER_SECOND, MAX_SECONDS)
