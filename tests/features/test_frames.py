"""Moments, CMVN and deltas, against the float64 reference."""

import numpy as np
import pytest
import torch

from melmill.errors import ConfigError
from melmill.features.backends import reference
from melmill.features.backends.reference.tolerance import (
    CMVN,
    deltas_with_allowance,
    normalized_with_allowance,
)
from melmill.features.types import feature_type
from melmill.options import CmvnOptions, DeltaOptions
from tests.features.checks import arrays, assert_same_bits, assert_within, batch

MODES = {
    "online": CmvnOptions(),
    "online-vars": CmvnOptions(norm_vars=True, skip_dims=(0, 6), speaker_frames=300),
    "online-one-frame": CmvnOptions(cmn_window=1),
    "online-endless": CmvnOptions(cmn_window=10**12, global_frames=0),
    "global": CmvnOptions("global", norm_vars=True),
    "speaker": CmvnOptions("speaker", skip_dims=(2,)),
    "utterance": CmvnOptions("utterance", norm_vars=True),
    "sliding": CmvnOptions("sliding", norm_vars=True),
    "sliding-wide-start": CmvnOptions("sliding", cmn_window=20, min_cmn_window=1100),
    "centred": CmvnOptions("sliding", center=True, cmn_window=301),
    "unchanged": CmvnOptions(norm_means=False),
    "none": CmvnOptions("none"),
}
every_mode = pytest.mark.parametrize("cmvn", MODES.values(), ids=MODES)


@pytest.fixture(scope="module")
def frames(speech):
    real = reference.features(speech, feature_type(num_mel_bins=7)).astype(np.float32)
    return np.tile(real, (4, 1))


@pytest.fixture(scope="module")
def feats(frames):
    return [frames[5 : 5 + n] for n in (1, 0, 2, 99, 601, 1024, 1025, 2500)]


@pytest.fixture(scope="module")
def priors(frames, feats):
    return np.stack(
        [reference.moments(frames[100 : 100 + 70 * (i + 1)]) for i in range(len(feats))]
    )


def test_moments(frontend, feats):
    result = frontend.moments(batch(frontend, feats)).cpu().numpy()
    np.testing.assert_allclose(result, [reference.moments(item) for item in feats], rtol=1e-13)


@every_mode
def test_normalize(frontend, frames, feats, priors, cmvn):
    overall, priors = reference.moments(frames), priors.copy()
    if cmvn.mode == "online":
        priors[3] = 0  # a speaker's first utterance
    results = arrays(frontend.normalize(batch(frontend, feats), cmvn, overall, priors))
    for item, prior, result in zip(feats, priors, results, strict=True):
        assert_within(result, reference.normalize(item, cmvn, overall, prior), CMVN)


@every_mode
def test_bits_do_not_depend_on_the_batch(frontend, frames, feats, priors, cmvn):
    overall, everything = reference.moments(frames), batch(frontend, feats)
    together = arrays(frontend.normalize(everything, cmvn, overall, priors))
    some = [7, 3]
    on_device = torch.from_numpy(priors[some]).to(frontend.device)
    results = arrays(frontend.normalize(everything.select(some), cmvn, overall, on_device))
    for index, result in zip(some, results, strict=True):
        assert_same_bits(result, together[index])
    assert torch.equal(
        frontend.moments(everything.select(some)), frontend.moments(everything)[some]
    )


@pytest.mark.parametrize("mode", ["online", "sliding", "utterance"])
def test_constant_frames_give_zero_and_not_noise(frontend, frames, mode):
    cmvn = CmvnOptions(mode, norm_vars=True, **({"global_frames": 0} if mode == "online" else {}))
    silence = np.full((1500, 7), np.log(2.0**-23), np.float32)
    after_speech, overall = np.concatenate([frames[:700], silence]), reference.moments(frames)
    results = arrays(frontend.normalize(batch(frontend, [silence, after_speech]), cmvn, overall))
    assert not results[0].any()
    assert_within(results[1], *normalized_with_allowance(after_speech, cmvn, overall))


def test_linear_features_of_huge_range_stay_within_the_allowance(frontend, frames):
    linear, cmvn = np.exp(frames + 20), MODES["online-vars"]
    linear[1200:] *= 1e-9
    overall = reference.moments(linear)
    result = arrays(frontend.normalize(batch(frontend, [linear]), cmvn, overall))[0]
    assert_within(result, *normalized_with_allowance(linear, cmvn, overall))


def test_an_hour_does_not_drift(frontend, frames):
    hour, cmvn = np.tile(frames[:, :2], (128, 1)), CmvnOptions(norm_vars=True)
    overall = reference.moments(hour)
    result = arrays(frontend.normalize(batch(frontend, [hour]), cmvn, overall))[0]
    assert_within(result[-500:], reference.normalize(hour[-1100:], cmvn, overall)[-500:], CMVN)


@pytest.mark.parametrize("options", [DeltaOptions(0), DeltaOptions(2), DeltaOptions(3, 1)], ids=str)
def test_deltas(frontend, feats, options):
    backwards = batch(frontend, feats).select(np.arange(len(feats))[::-1])
    for item, result in zip(feats[::-1], arrays(frontend.deltas(backwards, options)), strict=True):
        assert_within(result, *deltas_with_allowance(item, options))


@pytest.mark.parametrize(
    ("cmvn", "overall", "priors", "complaint"),
    [
        (CmvnOptions(), None, None, "needs global statistics"),
        (CmvnOptions(), np.ones((2, 81)), None, r"need \(2, 8\)"),
        (CmvnOptions("global"), np.zeros((2, 8)), None, "count no frames"),
        (CmvnOptions("speaker"), None, None, "needs statistics for each item"),
        (CmvnOptions("speaker"), None, np.zeros((1, 2, 8)), "count no frames"),
        (CmvnOptions(skip_dims=(7,)), np.ones((2, 8)), None, "columns 0 to 6"),
    ],
)
def test_unusable_statistics_are_refused(frontend, frames, cmvn, overall, priors, complaint):
    with pytest.raises(ConfigError, match=complaint):
        frontend.normalize(batch(frontend, [frames]), cmvn, overall, priors)
