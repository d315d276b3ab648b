"""Chunks of any size give the bits of one piece."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from melmill.errors import MelmillError
from melmill.features.filters import Sinc
from melmill.features.ragged import Excerpts, Ragged
from melmill.features.streaming import FeatureStream, ResampleStream
from melmill.features.types import feature_type
from melmill.features.types.base import PADDING
from tests.features.checks import assert_same_bits

preset = feature_type
OPTIONS = {
    "lhotse": preset(),
    "kaldi-mfcc-dithered": preset("kaldi", "mfcc"),
    "whisper": preset(type="whisper"),
    "gaps": preset(frame_length=10, frame_shift=15, num_mel_bins=23),
    "44100": preset(sample_rate=44100),
}
chunk_sizes = st.lists(st.integers(0, 3) | st.integers(0, 450) | st.integers(0, 12000), max_size=8)


def chunks(frontend, speech, sizes):
    signal = torch.from_numpy(speech[5000 : 5000 + sum(sizes)]).to(frontend.device)
    return Ragged.join([signal]), [signal[a:b] for a, b in pairwise(np.cumsum([0, *sizes]))]


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
@settings(max_examples=15)
@given(sizes=chunk_sizes)
@example(sizes=[199, 1, 1, 78, 1, 1, 119, 1, 22000, 80])
def test_features(frontend, speech, options, sizes):
    whole, pieces = chunks(frontend, speech, sizes)
    warp = None if options.type == "whisper" else 1.05
    stream = FeatureStream(frontend, options, key=2**64 - 1, warp=warp)
    result = torch.cat([*map(stream.push, pieces), stream.finish()]).cpu().numpy()
    if options.type == "whisper":
        result = options.finish(result, float(result.max(initial=PADDING)))
    expected = frontend.features(whole, options, [2**64 - 1], warp)
    assert_same_bits(result, expected.data.cpu().numpy())


@pytest.mark.parametrize("source", [48000, 44100, 8000, 16001, 16000])
@settings(max_examples=15)
@given(sizes=chunk_sizes, extra=st.integers(0, 30))
@example(sizes=[17, 1, 1, 1, 1, 60000, 1], extra=0)
def test_resample(frontend, speech, source, sizes, extra):
    whole, pieces = chunks(frontend, speech, sizes)
    length = len(frontend.resample(whole, source, 16000).data) + extra
    stream = ResampleStream(frontend, source, 16000)
    result = torch.cat([*map(stream.push, pieces), stream.finish(length if extra else None)])
    expected = frontend.resample(whole, source, 16000, [length])
    assert_same_bits(result.cpu().numpy(), expected.data.cpu().numpy())


def test_a_stream_holds_only_what_it_still_needs(frontend, speech):
    chunk = torch.from_numpy(speech[:3000])
    for stream in ResampleStream(frontend, 44100, 16000), FeatureStream(frontend, preset()):
        for _ in range(10):
            stream.push(chunk)
            assert stream._held.untyped_storage().nbytes() <= 4 * 800


def test_positions_beyond_32_bits(frontend, speech):
    """Whole periods into a signal, the same samples give the same outputs."""
    held, periods = Ragged.join([torch.from_numpy(speech[:9000]).to(frontend.device)]), 2**27

    def excerpt(origin, first):
        return Excerpts(held, *(np.array([n]) for n in (origin, origin + 9000, first + 9, 40)))

    sinc = Sinc.between(44100, 16000)
    near, far = (frontend.resample_excerpts(excerpt(441 * n, 160 * n), sinc) for n in (0, periods))
    torch.testing.assert_close(far.data, near.data, rtol=0, atol=1e-7)
    near, far = (
        frontend.excerpt_features(excerpt(160 * n, n), preset(), 0, 1) for n in (0, periods)
    )
    assert torch.equal(far.data, near.data)


def test_misuse_is_refused(frontend):
    stream = ResampleStream(frontend, 48000, 16000)
    with pytest.raises(ValueError, match="int16 or float32"):
        stream.push(torch.zeros(9, dtype=torch.int32))
    stream.push(torch.zeros(900))
    with pytest.raises(ValueError, match="out already"):
        stream.finish(10)
    stream.finish()
    with pytest.raises(MelmillError, match="finished"):
        stream.push(torch.zeros(9))
