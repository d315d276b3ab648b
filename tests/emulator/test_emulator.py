"""The emulator has to catch the mistakes that it exists to catch."""

from pathlib import Path

import pytest
import torch

from melmill.features.backends.cuda.compiler import KernelError
from melmill.features.backends.cuda.runtime import Kernel
from melmill.features.backends.cuda.torch_gpu import Gpu
from tests.emulator import Emulator, SanitizedEmulator

EXAMPLES = Path(__file__).with_name("examples.cu")


def block_sums(launcher, barrier=True, count=100, scale=2.0, shared_bytes=8):
    kernel = Kernel(EXAMPLES, "block_sums", (("BARRIER", barrier),), shared_bytes)
    values = torch.arange(100.0, device=launcher.device)
    sums = torch.zeros(2, device=launcher.device)
    launcher.launch(kernel, 2, 64, values, count, scale, sums)
    return sums.cpu()


@pytest.mark.parametrize(
    "launcher", [Emulator, SanitizedEmulator, pytest.param(Gpu, marks=pytest.mark.gpu)]
)
def test_a_right_kernel_gives_the_right_result(launcher):
    assert block_sums(launcher()).tolist() == [2 * sum(range(64)), 2 * sum(range(64, 100))]


def test_a_missing_barrier_shows():
    assert block_sums(Emulator(), barrier=False).isnan().any()


@pytest.mark.parametrize("mistake", [{"count": 101}, {"shared_bytes": 4}])
def test_an_access_out_of_bounds_shows(mistake):
    with pytest.raises(KernelError, match="heap-buffer-overflow"):
        block_sums(SanitizedEmulator(), **mistake)


def test_an_argument_of_the_wrong_type_shows():
    with pytest.raises(KernelError, match="do not match"):
        block_sums(Emulator(), scale=2)


def test_a_divergent_barrier_shows():
    with pytest.raises(KernelError, match="deadlock"):
        Emulator().launch(Kernel(EXAMPLES, "divergent_barrier", (("BARRIER", 1),)), 1, 32)
