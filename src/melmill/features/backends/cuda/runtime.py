"""Launches kernels, without ever waiting for the device."""

import ctypes
import struct
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from melmill.features.backends.cuda import driver
from melmill.features.backends.cuda.compiler import (
    Constants,
    KernelError,
    KernelUnavailable,
    cached_cubin,
    translation_unit,
)
from melmill.features.ragged import Array

Argument = Array | int | float | np.generic | bytes | None
"""In C++: a pointer, `long long`, `float`, the NumPy scalar's own type, its bytes, or null."""

_MAJOR, _MINOR, _MOST_SHARED_BYTES = 75, 76, 97  # attributes of a device
_DYNAMIC_SHARED_BYTES = 8  # of a function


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

    max_shared_bytes: int

    @property
    @abstractmethod
    def device(self) -> Any:
        """As torch knows it."""

    @abstractmethod
    def launch(self, kernel: Kernel, blocks: int, threads: int, *arguments: Argument) -> None:
        """Queue a one-dimensional grid, which may be empty."""

    def staging(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """To fill and `send`. A GPU's is pinned, or the copy would wait for the stream."""
        return np.empty(shape, dtype)

    @abstractmethod
    def send(self, staged: NDArray[Any]) -> Array:
        """Queue its copy to the device."""

    def upload(self, array: NDArray[Any]) -> Array:
        staged = self.staging(array.shape, array.dtype)
        staged[...] = array
        return self.send(staged)

    def new(self, shape: tuple[int, ...], dtype: DTypeLike, zeroed: bool = False) -> Array:
        import torch

        make = torch.zeros if zeroed else torch.empty
        return make(shape, dtype=torch_dtype(np.dtype(dtype)), device=self.device)

    def tensor(self, array: Array) -> Any:
        """The same memory, for torch to work on."""
        return array

    def table(self, build: Callable[..., NDArray[Any]], *key: Hashable) -> Array:
        """`build(*key)` on the device, remembered between calls."""
        return self.upload(build(*key))


class CudaLauncher(Launcher):
    """One CUDA device, in the context that torch uses too. Any thread may use it."""

    def __init__(self, ordinal: int) -> None:
        driver.call("cuInit", 0)
        self.ordinal, device = ordinal, driver.get("cuDeviceGet", ordinal)
        self._context = driver.get("cuDevicePrimaryCtxRetain", device)
        major, minor, self.max_shared_bytes = (
            driver.get("cuDeviceGetAttribute", attribute, device)
            for attribute in (_MAJOR, _MINOR, _MOST_SHARED_BYTES)
        )
        self._architecture = 10 * major + minor
        self._functions: dict[Kernel, int] = {}
        self._loading = threading.Lock()
        # One copy to a stream, since nothing orders another stream after the upload.
        self._tables = lru_cache(1024)(lambda _, build, key: self.upload(build(*key)))

    @abstractmethod
    def stream(self) -> int:
        """The calling thread's."""

    def launch(self, kernel: Kernel, blocks: int, threads: int, *arguments: Argument) -> None:
        if blocks == 0:
            return
        values = (ctypes.c_char_p * len(arguments))(*map(encode, arguments))
        driver.call("cuCtxPushCurrent_v2", self._context, is_quick=True)
        try:
            function = self._functions.get(kernel) or self._load(kernel)
            shape = int(blocks), 1, 1, threads, 1, 1, kernel.shared_bytes
            where = self.stream(), ctypes.addressof(values), 0
            driver.call("cuLaunchKernel", function, *shape, *where, is_quick=True)
        finally:
            driver.get("cuCtxPopCurrent_v2", is_quick=True)

    def table(self, build: Callable[..., NDArray[Any]], *key: Hashable) -> Array:
        return self._tables(self.stream(), build, key)

    def _load(self, kernel: Kernel) -> int:
        with self._loading:
            if kernel not in self._functions:
                cubin = cached_cubin(kernel.text(), self._architecture)
                try:
                    module = driver.get("cuModuleLoadData", cubin)
                    found = driver.get("cuModuleGetFunction", module, kernel.name.encode())
                    driver.call(
                        "cuFuncSetAttribute", found, _DYNAMIC_SHARED_BYTES, kernel.shared_bytes
                    )
                except KernelError as error:
                    cause = f"The kernel {kernel.name} cannot be loaded: {error}"
                    raise KernelUnavailable(cause) from error
                self._functions[kernel] = found
        return self._functions[kernel]


@cache
def torch_dtype(dtype: np.dtype[Any]) -> Any:
    import torch

    return getattr(torch, dtype.name)


def encode(argument: Argument) -> bytes:
    """An argument as the kernel receives it."""
    if isinstance(argument, bytes):
        return argument
    if isinstance(argument, np.generic):
        return argument.tobytes()
    if isinstance(argument, float):
        return struct.pack("f", argument)
    if argument is None or isinstance(argument, int):
        return struct.pack("q", argument or 0)
    if not argument.is_contiguous():
        raise ValueError("A kernel needs contiguous tensors.")
    return struct.pack("P", argument.data_ptr())
