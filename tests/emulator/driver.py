"""A stand-in for NVIDIA's driver over host memory, so that a job's GPU path runs with no GPU."""

import ctypes
from concurrent.futures import Future

import numpy as np
import torch

from melmill.features.backends.cuda import driver
from melmill.features.backends.cuda.bare_gpu import BareGpu
from melmill.features.ragged import dtype_of
from melmill.pipeline import devices
from melmill.pipeline.devices.libcuda import ComputeMode, Gpu
from melmill.workflow.stages import compute
from tests.emulator import Emulator


class Driver:
    """New memory is full of rubbish, and a download lands only when it is waited for."""

    def __init__(self):
        self.memory, self.downloads, self.handles = {}, {}, iter(range(1, 10**9))

    def get(self, function, *arguments, is_quick=False):
        if function != "cuMemAlloc_v2":
            return next(self.handles)
        block = np.full(arguments[0] + 256, 0xAB, np.uint8)
        address = block.ctypes.data + -block.ctypes.data % 256
        self.memory[address] = block
        return address

    def call(self, function, *arguments, is_quick=False):
        match function, arguments:
            case "cuMemsetD8Async", (target, value, size, _):
                ctypes.memset(target, value, size)
            case "cuMemcpyHtoDAsync_v2", (target, source, size, _):
                ctypes.memmove(target, source, size)
            case "cuMemcpyDtoHAsync_v2", (target, source, size, stream):
                self.downloads.setdefault(stream, []).append(
                    (target, ctypes.string_at(source, size))
                )
            case "cuEventRecord", (_, stream):
                for target, content in self.downloads.pop(stream, []):
                    ctypes.memmove(target, content, len(content))
            case "cuMemHostRegister_v2", (address, size, _):
                ctypes.memset(address, 0xAB, size)
            case "cuMemFree_v2", (address,):
                del self.memory[address]


class EmulatedGpu(BareGpu):
    device = torch.device("cpu")
    launch, _one_at_a_time = Emulator.launch, Emulator._one_at_a_time

    def __init__(self, ordinal):
        super().__init__(ordinal)
        self.max_shared_bytes = Emulator.max_shared_bytes

    def tensor(self, array):
        if isinstance(array, torch.Tensor):
            return array
        view = type(
            "View", (), {"__array_interface__": array.__cuda_array_interface__, "of": array}
        )
        return torch.from_numpy(np.asarray(view())).to(getattr(torch, dtype_of(array)))


def install(monkeypatch):
    """From now on, a job that is given a GPU gets an emulated one."""
    stand_in, claim = Driver(), Future()
    claim.set_result(gpu := Gpu(0, "00", "emulated", (9, 0), ComputeMode.SHARED, 80))
    monkeypatch.setattr(driver, "get", stand_in.get)
    monkeypatch.setattr(driver, "call", stand_in.call)
    monkeypatch.setattr(compute, "BareGpu", EmulatedGpu)
    monkeypatch.setattr(devices, "claim", lambda: claim)
    monkeypatch.setattr(devices, "usable_gpus", lambda: devices.fitness.UsableGpus([gpu]))
    monkeypatch.setattr(torch.cuda, "max_memory_reserved", lambda _: 0)
    return stand_in
