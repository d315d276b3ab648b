import numpy as np
import pytest
import torch
from xxhash import xxh3_64_intdigest

from melmill.base.parallel import ThreadPool
from melmill.features.backends.cuda.checksums import LONGEST_SHORT, checksums, kernel
from melmill.features.backends.cuda.compiler import KernelUnavailable, compile_cubin
from melmill.features.backends.cuda.torch_gpu import Gpu
from melmill.features.frontend import Frontend
from melmill.features.ragged import Ragged
from melmill.pipeline.transfers import Transfers
from tests.emulator import Emulator, SanitizedEmulator, driver

EDGES = (0, 240, 256, 1024, 1088, 2048, 32768, 33792, 65536, 200000)  # in bytes


def batch_of(dtype, dim, device="cpu"):
    """Items of the lengths around every edge, at odd places, the last ending with the tensor."""
    row_bytes = dim * np.dtype(dtype).itemsize
    lengths = np.array([max(0, edge // row_bytes + by) for edge in EDGES for by in (-1, 0, 1)])
    values = np.random.default_rng(0).normal(size=(lengths.sum(), dim)).astype(dtype)
    return Ragged.packed(torch.from_numpy(values).to(device), lengths)


@pytest.mark.parametrize(("dtype", "dim"), [("float32", 1), ("float16", 1), ("float16", 13)])
@pytest.mark.parametrize(
    "launcher", [Emulator, SanitizedEmulator, pytest.param(Gpu, marks=pytest.mark.gpu)]
)
def test_the_kernel_equals_the_library(launcher, dtype, dim):
    launcher = launcher()
    batch = batch_of(dtype, dim, launcher.device)
    items = [item.cpu().numpy().tobytes() for item in batch]
    expected = [xxh3_64_intdigest(item) if len(item) > LONGEST_SHORT else 0 for item in items]
    assert checksums(launcher, batch).cpu().numpy().view(np.uint64).tolist() == expected


def without_compiler(*_):
    raise KernelUnavailable("There is no compiler.")


@pytest.mark.parametrize("device", ["cpu", "kernel", "broken"])
def test_the_host_does_what_the_kernel_leaves(device, monkeypatch):
    driver.install(monkeypatch)
    if device == "broken":
        monkeypatch.setattr(driver.EmulatedGpu, "launch", without_compiler)
    launcher = None if device == "cpu" else driver.EmulatedGpu(0)
    transfers = Transfers(Frontend(launcher=launcher), ThreadPool(1), batch_values=None)
    batch = batch_of("float16", 3)
    sent = Ragged.packed(transfers.send(batch.data.numpy()), batch.lengths)
    matrices = transfers.matrices(np.arange(len(batch)), sent)
    transfers.wait()
    assert matrices.known.any() == (device != "broken")
    assert matrices.checksums().tolist() == [xxh3_64_intdigest(i.numpy().tobytes()) for i in batch]


@pytest.mark.parametrize("value_bytes", [2, 4])
def test_the_kernel_compiles(value_bytes):
    assert compile_cubin(kernel(value_bytes).text(), 90).startswith(b"\x7fELF")
