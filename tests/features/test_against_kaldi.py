"""Against Kaldi's own programs: their stored outputs, and live."""

import numpy as np
import pytest

from melmill.features.backends import reference
from melmill.features.backends.reference.tolerance import (
    CMVN,
    features_with_allowance,
)
from melmill.features.types import feature_type
from melmill.options import CmvnOptions, DeltaOptions
from tests.data.kaldi import make
from tests.features.checks import arrays, assert_within, batch, log_mel_allowance


@pytest.fixture(scope="module")
def stored():
    return dict(np.load(make.OUTPUTS))


@pytest.fixture(scope="module")
def stored_feats(stored):
    return np.split(stored["frames"], np.cumsum(make.UTTERANCE_FRAMES)[:-1])


@pytest.fixture
def live(kaldi, tmp_path):
    return make.Kaldi(kaldi, tmp_path)


def kaldi_options(changes):
    return feature_type("kaldi", dither=0, **changes)


def normalize(frontend, feats, groups, speakers=False, **options):
    """With the statistics that `Kaldi.normalize` uses. The reference has to agree on the way."""
    cmvn, ragged = CmvnOptions(**options), batch(frontend, feats)
    own = frontend.moments(ragged).cpu().numpy()
    priors = own.copy() if cmvn.mode == "utterance" else np.zeros_like(own)
    for group in map(list, groups):
        if speakers:
            priors[group[1:]] = own[group[:-1]].cumsum(axis=0)
        elif cmvn.mode == "speaker":
            priors[group] = own[group].sum(axis=0)
    results = arrays(frontend.normalize(ragged, cmvn, own.sum(axis=0), priors))
    assert_within(results[-1], reference.normalize(feats[-1], cmvn, own.sum(0), priors[-1]), CMVN)
    return np.concatenate(results)


@pytest.mark.parametrize("name", make.FEATURES)
def test_stored_features(frontend, stored, name):
    options = kaldi_options(make.FEATURES[name])
    signal = make.clip(options.sample_rate)
    expected, allowance = features_with_allowance(signal, options)
    assert_within(stored[name], expected, allowance)
    result = arrays(frontend.features(batch(frontend, [signal]), options))[0]
    assert_within(result, expected, allowance)
    assert_within(result, stored[name], 2 * allowance)


def test_stored_moments(frontend, stored, stored_feats):
    result = frontend.moments(batch(frontend, stored_feats)).cpu().numpy()
    np.testing.assert_allclose(result, stored["moments"], rtol=2**-23)  # Kaldi squares in float32


@pytest.mark.parametrize("name", make.CMVN)
def test_stored_cmvn(frontend, stored, stored_feats, name):
    result = normalize(frontend, stored_feats, make.SPEAKERS, **make.CMVN[name])
    assert_within(result, stored[name], CMVN)


@pytest.mark.parametrize("name", make.DELTAS)
def test_stored_deltas(frontend, stored, stored_feats, name):
    result = frontend.deltas(batch(frontend, stored_feats), DeltaOptions(**make.DELTAS[name]))
    assert_within(result.data.cpu().numpy(), stored[name], CMVN)


@pytest.mark.parametrize(
    ("name", "bulk"), [("fbank-80", 1e-3), ("mfcc", 5e-3), ("mfcc-hires", 5e-3)]
)
def test_live_features(frontend, live, corpus, name, bulk):
    options = kaldi_options(make.FEATURES[name])
    theirs = np.concatenate(live.features(corpus, **make.FEATURES[name]))
    ours = frontend.features(batch(frontend, corpus), options).data.cpu().numpy()
    assert_within(ours, theirs, 0.1)
    assert np.quantile(np.abs(ours - theirs), 0.999) <= bulk
    if options.type == "fbank":
        assert_within(ours, theirs, 2 * log_mel_allowance(theirs))


@pytest.mark.parametrize("snip_edges", [True, False])
def test_live_frame_counts_and_edges_from_one_sample_up(
    frontend, live, backend, speech, snip_edges
):
    lengths = range(1, 901, 13 if backend == "emulated" else 1)
    signals = [speech[20000 : 20000 + n] for n in lengths]
    theirs = live.features(signals, snip_edges=snip_edges)
    ours = frontend.features(batch(frontend, signals), kaldi_options({"snip_edges": snip_edges}))
    assert ours.lengths.tolist() == [len(matrix) for matrix in theirs]
    expected = np.concatenate([matrix for matrix in theirs if len(matrix)])
    assert_within(ours.data.cpu().numpy(), expected, 2 * log_mel_allowance(expected))


LIVE_CMVN = {
    "online": {},
    "online-speakers": {"speakers": True, "norm_vars": True},
    "global": {"mode": "global", "norm_vars": True},
    "speaker": {"mode": "speaker"},
    "utterance": {"mode": "utterance"},
    "sliding": {"mode": "sliding", "norm_vars": True},
    "sliding-centred": {"mode": "sliding", "center": True},
}


@pytest.mark.parametrize("options", LIVE_CMVN.values(), ids=LIVE_CMVN)
def test_live_cmvn(frontend, live, corpus, options):
    feats = live.features([np.concatenate(corpus[:5]), *corpus[:8]])
    groups = [range(0, len(feats), 2), range(1, len(feats), 2)]
    theirs = np.concatenate(live.normalize(feats, groups, **options))
    assert_within(normalize(frontend, feats, groups, **options), theirs, CMVN)
