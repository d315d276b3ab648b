import os
import subprocess
import sys
from unittest import mock

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from melmill.features.backends.numba import spectrum as in_numba
from melmill.features.backends.torch import spectrum as in_torch
from melmill.features.frontend import Frontend
from melmill.features.ragged import Ragged
from melmill.features.types import feature_type

OPTIONS = st.builds(
    feature_type,
    frame_length=st.sampled_from([4, 16, 25, 100]),
    num_mel_bins=st.just(5),
    window_type=st.sampled_from(["povey", "rectangular"]),
    preemphasis_coefficient=st.sampled_from([0, 0.97]),
    remove_dc_offset=st.booleans(),
    raw_energy=st.booleans(),
    use_power=st.booleans(),
)


@given(OPTIONS, st.integers(1, 700), st.integers(1, 70))
def test_it_equals_its_twin_and_a_frame_is_the_same_in_any_lane(options, hop, frames):
    noise = np.random.default_rng(frames).normal(0.1, 0.3, options.window + frames * hop - 1)
    samples, ours = torch.tensor(noise, dtype=torch.float32), in_numba.MelEnergies(options, 1)
    twin = in_torch.MelEnergies(options, 1, samples.device)
    values, energies = ours(samples, hop)
    torch.testing.assert_close((values, energies), twin(samples, hop), rtol=1e-4, atol=0)
    assert torch.equal(ours(samples[(frames - 1) * hop :], hop)[0], values[-1:])


def test_a_plain_processor_with_no_cache_gives_the_same_bits(tmp_path):
    program = (
        "from melmill.features.backends.numba.spectrum import *; torch.manual_seed(0); "
        "from melmill.features.types import feature_type; "
        "print(MelEnergies(feature_type(), 1)(torch.rand(4000), 160)[0].tolist())"
    )
    (tmp_path / "file").touch()
    plain = {"NUMBA_CPU_NAME": "generic", "XDG_CACHE_HOME": str(tmp_path / "file")}
    plain["NUMBA_CACHE_LOCATOR_CLASSES"] = "UserProvidedCacheLocator"
    printed = subprocess.check_output([sys.executable, "-c", program], env=os.environ | plain)
    samples = torch.rand(4000, generator=torch.Generator().manual_seed(0))
    values, _ = in_numba.MelEnergies(feature_type(), 1)(samples, 160)
    assert printed.decode().strip() == str(values.tolist())


@given(
    st.sampled_from([{}, {"type": "mfcc", "use_energy": True}, {"snip_edges": True}]),
    st.lists(st.integers(0, 900) | st.just(170_000), min_size=1, max_size=4),
    st.sampled_from([torch.int16, torch.float32]),
)
def test_a_batch_at_once_has_the_bits_of_its_blocks(options, lengths, dtype):
    noise = np.random.default_rng(len(lengths)).integers(-999, 999, sum(lengths))
    audio = Ragged.packed(torch.tensor(noise).to(dtype), lengths)
    at_once = Frontend().features(audio, feature_type(**options))
    with mock.patch("melmill.features.backends.numba.spectrum.MelEnergies.of_batch", None):
        module = sys.modules["melmill.features.backends.torch.features"]
        with mock.patch.object(module, "_is_plain", return_value=False):
            assert torch.equal(
                at_once.data, Frontend().features(audio, feature_type(**options)).data
            )
