"""Each preset against the toolkit that it is named for."""

import numpy as np
import pytest
import torch

from melmill.features.backends import reference
from melmill.features.backends.reference.tolerance import features_with_allowance
from melmill.features.types import TOOLKITS, feature_type
from tests.data.toolkits import make
from tests.features import toolkits
from tests.features.checks import arrays, assert_within, batch

pytestmark = pytest.mark.filterwarnings("ignore:At least one mel filterbank")
every_preset = pytest.mark.parametrize("preset", TOOLKITS)
on_real_devices = pytest.mark.parametrize(
    "backend", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True
)


@pytest.fixture(scope="module")
def signal(speech):
    return speech / np.float32(32768)


def theirs(preset, clip):
    return np.asarray(toolkits.TOOLKITS[preset](torch.from_numpy(clip)))


def edge_cases(preset, signal):
    """Digital silence, and the shortest clip."""
    return [np.zeros(3000, signal.dtype), signal[9000:][: toolkits.SHORTEST[preset]]]


@pytest.mark.parametrize("preset", toolkits.DEFINITIONS)
def test_the_reference_is_the_definition(preset, signal):
    exact = signal.astype(np.float64)
    for clip in (exact[:40000], *edge_cases(preset, exact)):
        expected = theirs(preset, clip)
        assert_within(reference.features(clip, feature_type(preset)), expected, 1e-8)


@on_real_devices
@every_preset
def test_silence_the_shortest_clip_and_every_length(frontend, preset, signal):
    options = feature_type(preset)
    lengths = range(1200, 1200 + options.hop)
    clips = edge_cases(preset, signal) + [signal[20000:][:length] for length in lengths]
    results = arrays(frontend.features(batch(frontend, clips), options))
    for number, (clip, result) in enumerate(zip(clips, results, strict=True)):
        expected = theirs(preset, clip)
        assert result.shape == expected.shape
        if number < 2 or number % 16 == 0:
            assert_within(result, expected, 2 * features_with_allowance(clip, options)[1])
        else:  # the allowance takes ten times as long as all else
            assert_within(result, expected, 2e-3 + 1e-3 * np.abs(expected))


@on_real_devices
@every_preset
def test_speech_is_as_close_to_float64_as_in_the_toolkit(frontend, preset, signal):
    options = feature_type(preset)
    expected, allowance = features_with_allowance(signal, options)
    ours, other = (
        arrays(frontend.features(batch(frontend, [signal]), options))[0],
        theirs(preset, signal),
    )
    assert_within(ours, expected, allowance)
    assert_within(other, expected, allowance)
    if preset != "w2v-bert":  # whose spectrum is in float64
        errors = [
            np.abs((values - expected) / (allowance + 1e-30)).mean() for values in (ours, other)
        ]
        assert errors[0] < 1.5 * errors[1]


@on_real_devices
@pytest.mark.parametrize("preset", ["librosa", "speechbrain"])
def test_recorded_outputs(frontend, preset):
    options, clips = feature_type(preset), make.clips()
    results = arrays(frontend.features(batch(frontend, clips), options))
    with np.load(make.OUTPUTS) as recorded:
        for number, (clip, result) in enumerate(zip(clips, results, strict=True)):
            allowance = 2 * features_with_allowance(clip, options)[1]
            assert_within(result, recorded[f"{preset} {number}"], allowance)
