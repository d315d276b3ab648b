"""Refusals. The filters' values are checked against Kaldi's and Lhotse's in tests/features."""

import pytest

from melmill.errors import ConfigError
from melmill.features.types import feature_type


@pytest.mark.parametrize(("rate", "most"), [(16000, 126), (8000, 95)])
def test_an_empty_filter_is_refused(rate, most):
    feature_type(sample_rate=rate, num_mel_bins=most, high_freq=0).mel_bank()
    with pytest.raises(ConfigError, match="Lower num_mel_bins"):
        feature_type(sample_rate=rate, num_mel_bins=most + 1, high_freq=0).mel_bank()


@pytest.mark.parametrize(
    ("options", "warp", "complaint"),
    [
        ({"vtln_low": 10, "vtln_warp": 0.9}, None, "strictly inside"),
        ({"vtln_high": -300}, 1.1, "strictly inside"),
        ({}, 0.001, "leaves nothing"),
        ({}, float("nan"), "positive number"),
        ({"type": "whisper"}, 1.1, "no VTLN"),
    ],
)
def test_impossible_vtln_is_refused(options, warp, complaint):
    with pytest.raises(ConfigError, match=complaint):
        feature_type(**options).mel_bank(warp)


def test_vtln_cutoffs_do_not_matter_without_a_warp():
    band = {"low_freq": 300, "high_freq": 3400}
    assert feature_type(num_mel_bins=23, **band).mel_bank().shape == (256, 23)
