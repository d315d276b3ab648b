"""How far two right results may lie apart: twice the bounds of docs/numerics.md."""

import numpy as np

CMVN = 2 * 2e-5


def log_mel(values):
    depth = values.max(axis=1, keepdims=True) - values
    return 2 * (1e-3 + 5e-7 * np.exp(depth / 2))


def whisper(values):
    scale = 4 * np.log(10)
    return log_mel(values * scale) / scale


def assert_within(found, expected, bound):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert (np.abs(found.astype(float) - expected) / bound).max() <= 1
