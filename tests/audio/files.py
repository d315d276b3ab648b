"""Making and reading the audio of these tests."""

import av
import numpy as np
import pytest
import soundfile

from melmill.audio import Command, File, Recording
from melmill.errors import Rejected


def write(path, samples, rate=16000, **options):
    if options.get("subtype") in ("FLOAT", "DOUBLE") and samples.dtype == np.int16:
        samples = samples / 32768
    soundfile.write(path, samples, rate, **options)
    return path


def encode(path, samples, codec, rate=16000, bit_rate=64000, **options):
    """Write int16 with FFmpeg, which knows what libsndfile does not."""
    layout = "mono" if samples.ndim == 1 else "stereo"
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=rate, layout=layout)
        stream.bit_rate = bit_rate
        frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "s16", layout)
        frame.sample_rate, frame.pts = 16000, 0
        container.mux(stream.encode(frame) + stream.encode(None))
    return path


def patch(path, offset, new):
    data = bytearray(path.read_bytes())
    data[offset : offset + len(new)] = new
    path.write_bytes(data)
    return path


def forget_flac_length(path):
    return patch(path, 22, bytes(4))


def load(audio, piped=False):
    """Every channel, as (samples, channels), and the figures."""
    with Recording((Command if piped else File)(str(audio))) as recording:
        channels = [recording.read(c, 0, 1 << 40) for c in range(recording.channels)]
        return np.stack(channels, axis=1), recording.info()


def full_scale(samples):
    return samples / 32768 if samples.dtype == np.int16 else samples.astype(np.float64)


def rejection(audio, piped=False):
    with pytest.raises(Rejected) as caught:
        load(audio, piped)
    assert str(audio) in caught.value.detail
    return caught.value
