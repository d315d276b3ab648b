"""A spectrogram of an utterance and a few seconds of its sound, as data URLs."""

import base64
import io
from typing import Any, NamedTuple

import numpy as np
import soundfile
from numpy.typing import NDArray

from melmill.audio import Recording, Timeline, Utterance
from melmill.errors import Rejected
from melmill.features.filters import Floats
from melmill.report.pictures import Shades, as_png, shaded

_SEEN_SECONDS, _HEARD_SECONDS = 12, 3
_DECODED_SECONDS = 30
"""An excerpt that starts later need not be exact, so that no hours are decoded to reach it."""
_HEARD_RATE = 16000
_WIDTH, _HEIGHT = 280, 80
_DECIBELS = -115, -25  # fixed, so that pictures can be compared


class Excerpt(NamedTuple):
    picture: str = ""
    sound: str = ""
    caption: str = ""
    """Or why there is neither."""


def beginning(utterance: Utterance, feature_rate: int, seconds: float) -> tuple[Floats, int]:
    """Source samples, before any change of speed, and their rate. It may raise Rejected."""
    with Recording(utterance.audio) as recording:
        rate = recording.rate
        timeline, most = Timeline(utterance, rate, feature_rate), round(seconds * rate)
        first, count = timeline.first, min(timeline.count or most, most)
        if first > _DECODED_SECONDS * rate:
            recording.jump(first)
        read = recording.read(utterance.channel or 0, first, first + count)
    return read * (timeline.gain / (32768 if read.dtype == np.int16 else 1)), rate


def excerpt(utterance: Utterance, feature_rate: int) -> Excerpt:
    try:
        samples, rate = beginning(utterance, feature_rate, _SEEN_SECONDS)
    except Rejected as why:
        return Excerpt(caption=f"The audio can no longer be read ({why.reason}).")
    if not len(samples):
        return Excerpt(caption="The audio is no longer as long as it was.")
    return Excerpt(
        _data_url("image/png", as_png(_spectrogram(samples, rate, feature_rate))),
        _data_url("audio/flac", _flac(_loudest(samples, _HEARD_SECONDS * rate), rate)),
        f"0 to {feature_rate / 2000:g} kHz, 0 to {len(samples) / rate:.1f} s",
    )


def _spectrogram(samples: Floats, rate: int, feature_rate: int) -> Shades:
    """Up to the features' Nyquist frequency, which is the top row."""
    size = 2 * max(1, round(_HEIGHT * rate / feature_rate))
    starts = np.linspace(0, len(samples), _WIDTH, endpoint=False).astype(int)
    frames = np.pad(samples, size // 2, "edge")[starts[:, None] + np.arange(size)]
    window = np.blackman(size + 2)[1:-1]
    magnitudes = np.abs(np.fft.rfft(frames * window / window.sum()))[:, :_HEIGHT]
    magnitudes = np.pad(magnitudes, ((0, 0), (0, _HEIGHT - magnitudes.shape[1])))
    return shaded(20 * np.log10(magnitudes.T[::-1] + 1e-10), *_DECIBELS)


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
