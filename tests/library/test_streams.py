"""Chunks of any size give the bits of one piece, and CMVN's state carries on as Kaldi's does."""

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from melmill import CmvnState, Fbank, MelmillError, Mfcc, OnlineCmvn, Resample
from melmill.features.backends.reference.tolerance import CMVN
from tests.data.kaldi import make
from tests.features.checks import assert_within

STATS = np.array([[30.0, -20, 10, 10], [200, 90, 50, 0]])


@settings(max_examples=5)
@given(sizes=st.lists(st.integers(0, 3) | st.integers(0, 5000), min_size=1, max_size=6))
def test_audio_to_normalized_frames(device, speech, sizes):
    resample, mfcc = Resample(44100, 16000), Mfcc("kaldi", dtype=torch.float16)
    cmvn, audio = OnlineCmvn(np.ones((2, 14))), speech[9000 : 9000 + sum(sizes)].to(device)
    expected = cmvn(*mfcc(*resample(audio), ids=["a"], warps=[1.1])).values[0]

    first, last = resample.stream(device=device), cmvn.stream(device=device)
    second = mfcc.stream(id="a", warp=1.1, device=device)
    samples = [*map(first.push, audio.split(sizes)), first.finish()]
    frames = [*map(second.push, samples), second.finish()]
    assert torch.equal(torch.cat([last.push(chunk) for chunk in frames]), expected)


@pytest.mark.parametrize("window", [600, 2048, 2500])
@settings(max_examples=4)
@given(sizes=st.lists(st.integers(0, 3) | st.integers(0, 5000), min_size=1, max_size=6))
@example(sizes=[2047, 1, 2047, 1, 1, 7000, 0, 30])
def test_cmvn_of_long_utterances(device, window, sizes):
    # Far from zero, so that sums which were rounded differently would show.
    frames = 1e4 + torch.randn(sum(sizes), 3, generator=torch.Generator().manual_seed(0))
    frames, cmvn = frames.to(device), OnlineCmvn(STATS, cmn_window=window, norm_vars=True)
    state = CmvnState(STATS, 7 * STATS + 1)
    stream, at_once = cmvn.stream(state, device=device), cmvn.stream(state, device=device)
    result = torch.cat([stream.push(chunk) for chunk in frames.split(sizes)])
    assert torch.equal(result, cmvn(frames, speaker_stats=state.speaker_stats[None]).values[0])
    assert len(stream._inner._held) < window + 2 * 2048

    at_once.push(frames)
    assert np.array_equal(stream.state().speaker_stats, at_once.state().speaker_stats)
    total = state.speaker_stats + cmvn.stats(frames)[0].cpu().numpy()
    np.testing.assert_allclose(stream.state().speaker_stats, total, rtol=1e-13)


@pytest.mark.parametrize("options", [{}, make.SHORT | {"norm_vars": True, "skip_dims": (0, 3)}])
def test_saved_states_follow_kaldis_speakers(device, kaldi, speech, tmp_path, options):
    live = make.Kaldi(kaldi, tmp_path)
    feats = np.split(live.features([speech.numpy()])[0], [20, 150, 153, 400])
    theirs = live.normalize(feats, make.SPEAKERS, speakers=True, **options)
    cmvn = OnlineCmvn(tmp_path / "global", **options)
    for utterances in make.SPEAKERS:
        cmvn.stream(device=device).state().save(tmp_path / "state")
        for index in utterances:
            stream = cmvn.stream(CmvnState.load(tmp_path / "state"), device=device)
            chunks = torch.from_numpy(feats[index]).to(device).split(64)
            ours = torch.cat([stream.push(chunk) for chunk in chunks])
            assert_within(ours.cpu().numpy(), theirs[index], CMVN)
            stream.state().save(tmp_path / "state")


def test_a_state_brings_its_global_statistics(tmp_path):
    CmvnState(STATS + 1).save(tmp_path / "state")
    state, frames = CmvnState.load(tmp_path / "state"), torch.ones(4, 3)
    assert state.speaker_stats is None
    result = OnlineCmvn(STATS).stream(state).push(frames)
    assert torch.equal(result, OnlineCmvn(STATS + 1)(frames).values[0])


def test_misuse_is_refused(tmp_path):
    CmvnState(STATS).save(path := tmp_path / "state")
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(MelmillError, match="state cannot be read"):
        CmvnState.load(path)
    with pytest.raises(MelmillError, match="speaker_stats has shape"):
        CmvnState(STATS, np.ones((2, 9)))
    with pytest.raises(MelmillError, match="of 3 columns, not of 8"):
        OnlineCmvn(STATS).stream(CmvnState(np.ones((2, 9))))
    with pytest.raises(MelmillError, match="of 3 columns, not of 4"):
        OnlineCmvn(STATS).stream().push(torch.zeros(2, 4))
    with pytest.raises(MelmillError, match="mono audio"):
        Fbank().stream().push(torch.zeros(2, 400))
