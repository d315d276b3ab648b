"""The exact length of undamaged audio, where its header leaves no doubt of it."""

import io
import struct
from collections.abc import Callable
from contextlib import suppress

import soundfile

from melmill.audio.flac.stream import stream_info
from melmill.audio.headers import OGG_END_OF_STREAM
from melmill.audio.location import Location, Seconds
from melmill.audio.mp3 import gapless_length
from melmill.audio.recording import probe
from melmill.audio.wav import is_placeholder

_PLAIN_WAV = 1, 3, 6, 7  # integers, floats, A-law and mu-law
_OGG_BEGINNING_OF_STREAM = 2


def measure(audio: Location) -> Seconds:
    """Exactly. Raises Rejected if the audio has to be opened for that, and cannot."""
    if (known := audio.seconds()) and known.rate:
        return known
    info = probe(audio)
    return Seconds.exactly(info.samples, info.rate)


def stated(head: bytes, size: int, content: Callable[[], bytes] | None) -> Seconds | None:
    """`content` gives all of the file. Ogg needs that, since it states its length at its end."""
    if flac := stream_info(head):
        samples, rate = flac.total, flac.rate
    elif head.startswith(b"RIFF") and head[8:12] == b"WAVE":
        samples, rate = _of_wav(head, size)
    elif head.startswith(b"OggS\0\2") and content:
        samples, rate = _of_ogg(content())
    else:
        samples, rate = gapless_length(head, size)
    return Seconds.exactly(samples, rate) if samples and rate else None


def _of_wav(head: bytes, size: int) -> tuple[int, int]:
    offset, layout = 12, b""
    with suppress(struct.error):  # the head has ended, or held no layout
        while True:
            kind, length = struct.unpack_from("<4sI", head, offset)
            if kind == b"data":
                break
            layout = head[offset + 8 :] if kind == b"fmt " else layout
            offset += 8 + length + length % 2
        tag, channels, rate, _, block, bits = struct.unpack_from("<HHIIHH", layout)
        is_plain = tag in _PLAIN_WAV and 8 * block == channels * bits > 0
        if is_plain and offset + 8 + length <= size and not is_placeholder(length):
            return length // block, rate
    return 0, 0


def _of_ogg(content: bytes) -> tuple[int, int]:
    pages = content.split(b"OggS\0")[1:]
    marks = [page[0] & (_OGG_BEGINNING_OF_STREAM | OGG_END_OF_STREAM) for page in pages if page]
    body = 22 + sum((last := pages[-1])[21:22])  # after its segments' sizes
    is_whole = marks[-1] & OGG_END_OF_STREAM and len(last) >= body + sum(last[22:body])
    if is_whole and not any(marks[1:-1]):  # one stream
        with suppress(soundfile.LibsndfileError), soundfile.SoundFile(io.BytesIO(content)) as file:
            return file.frames, file.samplerate
    return 0, 0
