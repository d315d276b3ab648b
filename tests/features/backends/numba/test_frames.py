import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from melmill.features.frontend import Frontend
from melmill.features.ragged import Ragged
from melmill.options import CmvnOptions


@given(
    st.lists(st.integers(0, 700) | st.sampled_from([2048, 2049, 5000]), min_size=1, max_size=3),
    st.sampled_from([1, 2, 130, 600, 2500, 10**12]),
    st.sampled_from([0, 7, 200, 10**12]),
)
def test_online_means_have_the_bits_of_torchs(lengths, window, global_frames):
    values = np.random.default_rng(window).normal(-8, 3, (sum(lengths), 3)) ** 3
    features = Ragged.packed(torch.tensor(values, dtype=torch.float32), lengths)
    cmvn = CmvnOptions(cmn_window=window, global_frames=global_frames)
    stats = np.array([[-701.3, -650.1, -99.7, 70], [1e6, 1e6, 1e6, 0]])
    no_speaker = np.zeros((len(lengths), 2, 4))  # which torch computes
    compiled, twin = (Frontend().normalize(features, cmvn, stats, p) for p in (None, no_speaker))
    assert torch.equal(compiled.data, twin.data)


def test_a_padded_batch_takes_the_compiled_loop_too():
    frames, stats = torch.arange(24.0).reshape(8, 3), np.ones((2, 4))
    padded = Ragged.padded(frames, np.array([0, 4]), 4, torch.tensor([2, 4]))
    result = (frontend := Frontend()).normalize(padded, CmvnOptions(), stats)
    assert frontend.backends == {"normalize": "numba"}
    twin = frontend.normalize(padded, CmvnOptions(), stats, np.zeros((2, 2, 4)))
    assert torch.equal(result.data, twin.data)
