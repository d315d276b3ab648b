"""A spectrogram of an utterance and a few seconds of its sound, as data URLs."""

import base64
import io
import struct
import zlib
from typing import Any, NamedTuple

import numpy as np
import soundfile
from numpy.typing import NDArray

from melmill.audio import Recording, Timeline, Utterance
from melmill.errors import Rejected
from melmill.features.filters import Floats

_SEEN_SECONDS, _HEARD_SECONDS = 12, 3
_DECODED_SECONDS = 30
"""An excerpt that starts later need not be exact, so that no hours are decoded to reach it."""
_HEARD_RATE = 16000
_WIDTH, _HEIGHT = 280, 80
_DECIBELS = -115, -25  # fixed, so that pictures can be compared
_SHADES = 32
_COLOURS = np.array([[14, 17, 34], [52, 48, 110], [34, 130, 141], [122, 204, 110], [252, 240, 160]])


class Excerpt(NamedTuple):
    picture: str = ""
    sound: str = ""
    caption: str = ""
    """Or why there is neither."""


def excerpt(utterance: Utterance, feature_rate: int) -> Excerpt:
    """Of the source audio, before any change of speed."""
    try:
        with Recording(utterance.audio) as recording:
            rate = recording.rate
            timeline = Timeline(utterance, rate, feature_rate)
            count = min(timeline.count or _SEEN_SECONDS * rate, _SEEN_SECONDS * rate)
            if timeline.first > _DECODED_SECONDS * rate:
                recording.jump(timeline.first)
            read = recording.read(utterance.channel or 0, timeline.first, timeline.first + count)
    except Rejected as why:
        return Excerpt(caption=f"The audio can no longer be read ({why.reason}).")
    if not len(read):
        return Excerpt(caption="The audio is no longer as long as it was.")
    samples = read * (timeline.gain / (32768 if read.dtype == np.int16 else 1))
    return Excerpt(
        _data_url("image/png", _png(_spectrogram(samples, rate, feature_rate))),
        _data_url("audio/flac", _flac(_loudest(samples, _HEARD_SECONDS * rate), rate)),
        f"0 to {feature_rate / 2000:g} kHz, 0 to {len(samples) / rate:.1f} s",
    )


def _spectrogram(samples: Floats, rate: int, feature_rate: int) -> NDArray[np.uint8]:
    """Up to the features' Nyquist frequency, which is the top row."""
    size = 2 * max(1, round(_HEIGHT * rate / feature_rate))
    starts = np.linspace(0, len(samples), _WIDTH, endpoint=False).astype(int)
    frames = np.pad(samples, size // 2, "edge")[starts[:, None] + np.arange(size)]
    window = np.blackman(size + 2)[1:-1]
    magnitudes = np.abs(np.fft.rfft(frames * window / window.sum()))[:, :_HEIGHT]
    magnitudes = np.pad(magnitudes, ((0, 0), (0, _HEIGHT - magnitudes.shape[1])))
    shades = np.interp(20 * np.log10(magnitudes + 1e-10), _DECIBELS, (0, _SHADES - 1))
    return shades.T[::-1].round().astype(np.uint8)


def _png(shades: NDArray[np.uint8]) -> bytes:
    def chunk(kind: bytes, content: bytes) -> bytes:
        checksum = zlib.crc32(kind + content)
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", checksum)

    places = np.linspace(0, len(_COLOURS) - 1, _SHADES)
    palette = np.column_stack([np.interp(places, range(len(c)), c) for c in _COLOURS.T])
    rows = np.pad(shades, ((0, 0), (1, 0)))  # each starts with its filter: none
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", *shades.shape[::-1], 8, 3, 0, 0, 0),  # 8 bits, a palette
        b"PLTE": palette.astype(np.uint8).tobytes(),
        b"IDAT": zlib.compress(rows.tobytes(), 3),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*item) for item in chunks.items())


def _loudest(samples: Floats, count: int) -> Floats:
    if len(samples) <= count:
        return samples
    energy = np.cumsum(samples**2)
    first = int(np.argmax(energy[count:] - energy[:-count]))
    return samples[first : first + count]


def _flac(samples: Floats, rate: int) -> bytes:
    samples = np.pad(samples, (0, -len(samples) % max(1, rate // 10)))  # also a quick FFT size
    if rate != _HEARD_RATE:
        count = max(1, round(len(samples) * _HEARD_RATE / rate))
        samples = np.fft.irfft(np.fft.rfft(samples), count) * count / len(samples)
    whole: NDArray[Any] = (samples * 32768).round().clip(-32768, 32767).astype(np.int16)
    file = io.BytesIO()
    soundfile.write(file, whole, _HEARD_RATE, format="FLAC")
    return file.getvalue()


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
