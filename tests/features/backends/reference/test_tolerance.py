"""The allowances refuse real mistakes. tests/features shows that they pass right results."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from melmill.features.backends import reference
from melmill.features.backends.reference import tolerance
from melmill.features.types import feature_type
from melmill.options import CmvnOptions, DeltaOptions
from tests.features.checks import log_mel_allowance

preset = feature_type
OPTIONS = {
    "fbank": preset(),
    "mfcc": preset("kaldi", "mfcc"),
    "linear": preset(use_log_fbank=False),
    "magnitude": preset(use_power=False, use_energy=True),
    "whisper": preset(type="whisper"),
}
MISTAKES = {
    "one sample late": lambda x: np.roll(x, 1),
    "half a percent louder": lambda x: 1.005 * x,
    "ten bits of mantissa": lambda x: x.astype(np.float16).astype(np.float64),
    "rounded to 16 bits": lambda x: np.round(x * 32768) / 32768,
}


@pytest.fixture(scope="module")
def original(demo):
    return soundfile.read(demo / "audio/train/cards-003.flac")[0]


@pytest.fixture(scope="module")
def signal(original):
    return reference.resample(original, 44100, 16000)


def exceeds(actual, expected, allowance):
    return (np.abs(actual - expected) > allowance).any()


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
@pytest.mark.parametrize("mistake", MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_in_the_samples_is_refused(original, signal, options, mistake):
    allowed = tolerance.features_with_allowance(signal, options, original=original)
    assert exceeds(reference.features(mistake(signal), options), *allowed)


def test_another_dither_key_is_refused(signal):
    allowed = tolerance.features_with_allowance(signal, OPTIONS["mfcc"], key=1)
    assert exceeds(reference.features(signal, OPTIONS["mfcc"], key=2), *allowed)


def test_on_speech_the_allowance_stays_near_the_plain_bound(original, signal):
    expected, allowance = tolerance.features_with_allowance(signal, preset(), original=original)
    assert np.median(allowance / log_mel_allowance(expected)) < 1.25


@pytest.mark.parametrize("norm_vars", [False, True])
def test_a_window_one_frame_off_is_refused(signal, norm_vars):
    feats, cmvn = (
        reference.features(signal, preset()),
        CmvnOptions(cmn_window=99, norm_vars=norm_vars),
    )
    stats = reference.moments(feats)
    expected, allowance = tolerance.normalized_with_allowance(feats, cmvn, stats)
    assert allowance.max() < 1.1 * tolerance.CMVN
    assert exceeds(
        reference.normalize(feats, replace(cmvn, cmn_window=100), stats), expected, allowance
    )


def test_deltas_carry_their_inputs_allowance(signal):
    feats, options = reference.features(signal, preset()), DeltaOptions(2)
    noise = np.random.default_rng(0).choice([-1e-3, 1e-3], feats.shape)
    noisy = reference.deltas(feats + noise, options)
    assert exceeds(noisy, *tolerance.deltas_with_allowance(feats, options))
    assert not exceeds(noisy, *tolerance.deltas_with_allowance(feats, options, 1e-3))


def test_the_reference_does_without_torch():
    check = f"import sys, {tolerance.__name__}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
