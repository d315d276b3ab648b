"""Resampling, against the float64 reference."""

import numpy as np
import pytest

from melmill.audio.lengths import resampled_length
from melmill.features.backends import reference
from tests.features.checks import arrays, assert_same_bits, assert_within, batch

ROUNDING = 5e-7
RATES = [
    *(
        (source, 16000)
        for source in (48000, 44100, 22050, 8000, 17600, 14400, 16001, 16000, 384000)
    ),
    (8000, 44100),
    (44101, 8000),
]
every_ratio = pytest.mark.parametrize(("source", "target"), RATES)


@every_ratio
def test_values_and_lengths(fresh_frontend, backend, rng, source, target):
    frontend = fresh_frontend
    signals = [rng.uniform(-1, 1, n).astype(np.float32) for n in (0, 1, 2, 37, 1000, 60001)]
    results = arrays(frontend.resample(batch(frontend, signals), source, target))
    for signal, result in zip(signals, results, strict=True):
        assert len(result) == resampled_length(len(signal), source, target)
        assert_within(result, reference.resample(signal, source, target), ROUNDING)
    assert frontend.backends == {"resample": "torch" if backend == "cpu" else "cuda-kernel"}


@every_ratio
def test_any_length_can_be_asked_for(frontend, speech, source, target):
    signal, lengths = speech[9000:9500] / np.float32(32768), [0, 7, 9000]
    results = arrays(frontend.resample(batch(frontend, [signal] * 3), source, target, lengths))
    for length, result in zip(lengths, results, strict=True):
        assert_within(result, reference.resample(signal, source, target, length), ROUNDING)


@pytest.mark.parametrize("source", [48000, 44100, 16001, 16000])
def test_bits_depend_on_neither_batch_nor_sample_type(frontend, speech, source):
    signals = [speech[:3], speech[1001:60000], speech[500:900]]
    together = arrays(frontend.resample(batch(frontend, signals), source, 16000))
    for signal, expected in zip(signals, together, strict=True):
        alone = frontend.resample(batch(frontend, [signal / np.float32(32768)]), source, 16000)
        assert_same_bits(arrays(alone)[0], expected)


def test_a_ratio_too_steep_for_the_kernel_falls_back(fresh_frontend, speech):
    result = fresh_frontend.resample(batch(fresh_frontend, [speech]), 500_000, 1000)
    assert_within(arrays(result)[0], reference.resample(speech, 500_000, 1000), ROUNDING)
    assert fresh_frontend.backends == {"resample": "torch"}


@pytest.mark.parametrize("lengths", [[-1], [5, 5]])
def test_impossible_lengths_are_refused(frontend, speech, lengths):
    with pytest.raises(ValueError, match="one output length"):
        frontend.resample(batch(frontend, [speech]), 48000, 16000, lengths)
