import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lhotse.utils import compute_num_samples, perturb_num_samples

from melmill.audio import lengths


@given(st.integers(1, 50), st.booleans())
def test_mirroring_is_numpys(samples, repeat_edge):
    expected = np.pad(np.arange(samples), 120, "symmetric" if repeat_edge else "reflect")
    assert np.array_equal(
        lengths.mirrored(np.arange(-120, samples + 120), samples, repeat_edge), expected
    )


@given(st.integers(0, 3000), st.integers(2, 600), st.integers(1, 600))
def test_snipped_frames_are_those_that_fit(samples, window, hop):
    fitting = len(range(0, samples - window + 1, hop))
    assert lengths.frame_count(samples, window, hop, snip_edges=True) == fitting


@given(st.integers(0, 10**8), st.sampled_from([8000, 11025, 22050, 32000, 44100, 48000]))
def test_resampled_lengths_are_lhotses(samples, rate):
    expected = compute_num_samples(samples / rate, 16000)
    assert lengths.resampled_length(samples, rate, 16000) == expected


@pytest.mark.parametrize("speed", [0.8, 0.9, 1.1, 1.2, 2.0])
@given(samples=st.integers(0, 10**7))
def test_perturbed_lengths_are_lhotses(samples, speed):
    assert lengths.perturbed_length(samples, speed) == perturb_num_samples(samples, speed)
