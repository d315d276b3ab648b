"""Between lists of arrays and the frontend's batches, and comparisons that say where they fail."""

import numpy as np
import torch

from melmill.features.ragged import Ragged
from melmill.features.types.base import FFT_NOISE, LOG_MEL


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
