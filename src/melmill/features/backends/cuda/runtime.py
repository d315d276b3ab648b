"""Launches kernels on torch's current stream, without ever waiting for the device."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from melmill.features.backends.cuda.compiler import (
    Constants,
    KernelError,
    KernelUnavailable,
    cached_cubin,
    translation_unit,
)

Argument = torch.Tensor | None | int | float | np.generic
"""In C++: a pointer, a null pointer, `long long`, `float`, or the NumPy scalar's own type."""


@dataclass(frozen=True)
class Kernel:
    """An `extern "C" __global__` function, specialised on integer constants."""

    source: Path
    name: str
    constants: Constants = ()
    shared_bytes: int = 0
    """Dynamic shared memory, which `dynamic_shared<T>()` in common.cuh hands out."""

    def text(self) -> str:
        return translation_unit(self.source, (*self.constants, ("SHARED_BYTES", self.shared_bytes)))


class Launcher(ABC):
    """Somewhere to run kernels: a GPU or, in the tests, an emulator on the CPU."""

    device: torch.device
    max_shared_bytes: int

    @abstractmethod
    def launch(self, kernel: Kernel, blocks: int, threads: int, *arguments: Argument) -> None:
        """Queue a one-dimensional grid, which may be empty."""

    @abstractmethod
    def upload(self, array: NDArray[Any]) -> torch.Tensor:
        """Queue a copy of a small array to the device."""

    def table(self, build: Callable[..., NDArray[Any]], *key: Hashable) -> torch.Tensor:
        """`build(*key)` on the device, remembered between calls."""
        return self.upload(build(*key))


class Gpu(Launcher):
    """One CUDA device. Any thread may use it."""

    def __init__(self, device: str | torch.device = "cuda") -> None:
        index = torch.device(device).index
        self.device = torch.device("cuda", torch.cuda.current_device() if index is None else index)
        properties = torch.cuda.get_device_properties(self.device)
        self.max_shared_bytes = properties.shared_memory_per_block_optin  # type: ignore[attr-defined]

    def launch(self, kernel: Kernel, blocks: int, threads: int, *arguments: Argument) -> None:
        if blocks == 0:
            return
        for argument in arguments:
            if isinstance(argument, torch.Tensor) and argument.device != self.device:
                raise ValueError(f"{kernel.name} runs on {self.device}, not {argument.device}.")
        values = np.frombuffer(b"".join(encode(a).ljust(8, b"\0") for a in arguments), np.uint64)
        addresses = values.ctypes.data + 8 * np.arange(len(values), dtype=np.uint64)
        function = _load(kernel, self.device)
        shape = (int(blocks), 1, 1, threads, 1, 1, kernel.shared_bytes)
        with _context(self.device):
            _driver("cuLaunchKernel", function, *shape, self._stream(), addresses.ctypes.data, 0)

    def upload(self, array: NDArray[Any]) -> torch.Tensor:
        return _upload(array, self.device)

    def table(self, build: Callable[..., NDArray[Any]], *key: Hashable) -> torch.Tensor:
        return _table(self.device, self._stream(), build, key)

    def _stream(self) -> int:
        return torch.cuda.current_stream(self.device).cuda_stream


def encode(argument: Argument) -> bytes:
    """An argument as the kernel receives it."""
    if isinstance(argument, torch.Tensor):
        if not argument.is_contiguous():
            raise ValueError("A kernel needs contiguous tensors.")
        return struct.pack("P", argument.data_ptr())
    if isinstance(argument, np.generic):
        return argument.tobytes()
    if isinstance(argument, float):
        return struct.pack("f", argument)
    return struct.pack("q", argument or 0)


def _upload(array: NDArray[Any], device: torch.device) -> torch.Tensor:
    # From pageable memory the copy would wait for the stream.
    dtype = torch.from_numpy(np.empty(0, array.dtype)).dtype
    pinned = torch.empty(array.shape, dtype=dtype, pin_memory=True)
    pinned.numpy()[...] = array
    return pinned.to(device, non_blocking=True)


@lru_cache(maxsize=256)
def _table(
    device: torch.device, stream: int, build: Callable[..., NDArray[Any]], key: tuple[Hashable, ...]
) -> torch.Tensor:
    """One copy to a stream, since nothing orders another stream after the upload."""
    return _upload(build(*key), device)


@cache
def _load(kernel: Kernel, device: torch.device) -> Any:
    major, minor = torch.cuda.get_device_capability(device)
    cubin = cached_cubin(kernel.text(), 10 * major + minor)
    try:
        from cuda.bindings.driver import CUfunction_attribute

        with _context(device):
            module = _driver("cuModuleLoadData", cubin)
            function = _driver("cuModuleGetFunction", module, kernel.name.encode())
            limit = CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            _driver("cuFuncSetAttribute", function, limit, kernel.shared_bytes)
    except (ImportError, KernelError) as error:
        raise KernelUnavailable(f"The kernel {kernel.name} cannot be loaded: {error}") from error
    return function


@cache
def _primary_context(device: torch.device) -> Any:
    _driver("cuInit", 0)
    return _driver("cuDevicePrimaryCtxRetain", _driver("cuDeviceGet", device.index))


@contextmanager
def _context(device: torch.device) -> Iterator[None]:
    """torch's context, which a new thread does not have until torch needs it there."""
    _driver("cuCtxPushCurrent", _primary_context(device))
    try:
        yield
    finally:
        _driver("cuCtxPopCurrent")


def _driver(function: str, *arguments: Any) -> Any:
    from cuda.bindings import driver

    status, *results = getattr(driver, function)(*arguments)
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise torch.OutOfMemoryError(f"The GPU ran out of memory in {function}.")
    if status:
        raise KernelError(f"CUDA's {function} failed with {status.name}.")
    return results[0] if results else None
