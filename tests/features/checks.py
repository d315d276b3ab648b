"""Between lists of arrays and the frontend's batches, and comparisons that say where they fail."""

import numpy as np
import torch

from melmill.features.ragged import Ragged
from melmill.features.types import feature_type
from melmill.features.types.base import FFT_NOISE, LOG_MEL

UNUSUAL = {
    "stacked": feature_type(
        "nemo",
        n_fft=128,
        win_length=101,
        hop_length=45,
        num_mel_bins=50,
        allow_empty_filters=True,
        stack_frames=3,
        stack_shift=2,
    ),
    "floored": feature_type("speechbrain", "spectrogram", pad_mode="reflect", dynamic_range=50),
}
"""Many of the options beyond Kaldi's at once, since each set of them is compiled."""


def batch(frontend, arrays):
    data = torch.from_numpy(np.concatenate(arrays)).to(frontend.device)
    return Ragged.packed(data, [len(array) for array in arrays])


def arrays(ragged):
    return [item.cpu().numpy() for item in ragged]


def log_mel_allowance(expected):
    """The bound that Kaldi itself keeps on speech: 1e-3 + 5e-7 * exp(depth / 2)."""
    depth = expected.max(axis=1, keepdims=True) - expected
    return LOG_MEL + 2 * FFT_NOISE * np.exp(depth / 2)


def assert_within(actual, expected, allowance):
    assert actual.shape == expected.shape
    excess = ~(np.abs(actual - expected) <= allowance)
    if excess.any():
        at = tuple(np.argwhere(excess)[0].tolist())
        raise AssertionError(
            f"{excess.sum()} of {excess.size} values are off, first at {at}: {actual[at]} is not "
            f"{expected[at]} +- {np.broadcast_to(allowance, excess.shape)[at]}"
        )


def assert_same_bits(actual, expected):
    assert actual.dtype == expected.dtype
    assert_within(actual, expected, 0)


def difficult_signals(rng):
    time = np.arange(5000) / 16000
    return {
        "silence": 0 * time,
        "constant": 0 * time + 0.37,
        "offset": 0.9 + 1e-4 * rng.standard_normal(len(time)),
        "hum": 0.9 * np.sin(2 * np.pi * 50 * time),
        "tone": 0.9 * np.sin(2 * np.pi * 1000 * time),
        "above the band": 0.9 * np.sin(2 * np.pi * 7950 * time),
        "square": np.sign(np.sin(2 * np.pi * 200 * time)),
        "click": 1.0 * (np.arange(len(time)) == 2000),
        "whisper quiet": 1e-7 * rng.standard_normal(len(time)),
    }
