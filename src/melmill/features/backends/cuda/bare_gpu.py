"""A GPU without torch, whose import takes longer than the work on a hundred hours of audio.

Each thread has a stream of its own, so their work overlaps. Where a step does need torch, that is
imported then, and works in the same memory and on the same stream.
"""

import math
import sys
import threading
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from melmill.features.backends.cuda import driver, pinned
from melmill.features.backends.cuda.memory import DeviceArray, PinnedArray, Pool
from melmill.features.backends.cuda.runtime import CudaLauncher
from melmill.features.ragged import Array, dtype_of

_NON_BLOCKING = 1  # a stream that the default one does not hold up
_SLEEPING = 3  # an event without a clock, whose waiting leaves the core to others


class _Stream:
    def __init__(self) -> None:
        self.handle = driver.get("cuStreamCreate", _NON_BLOCKING)
        self.event = driver.get("cuEventCreate", _SLEEPING)
        # A pool to a stream, whose order makes a block safe to use again at once.
        self.memory = Pool(
            partial(driver.get, "cuMemAlloc_v2"), partial(driver.call, "cuMemFree_v2")
        )
        self.in_flight: list[NDArray[Any]] = []
        self.owner = threading.current_thread()


class BareGpu(CudaLauncher):
    def __init__(self, ordinal: int) -> None:
        super().__init__(ordinal)
        self._local, self._streams = threading.local(), list[_Stream]()
        self._handing_out = threading.Lock()
        self._pinned = Pool(pinned.allocate, pinned.free)

    @property
    def device(self) -> Any:
        import torch

        device = torch.device("cuda", self.ordinal)
        torch.cuda.set_stream(torch.cuda.ExternalStream(self.stream(), device))
        return device

    @property
    def allocated(self) -> int:
        """Bytes of the GPU's memory."""
        return sum(stream.memory.allocated for stream in self._streams)

    def stream(self) -> int:
        return self._own().handle

    def tensor(self, array: Array) -> Any:
        import torch

        device = self.device
        if not math.prod(array.shape):
            return torch.empty(array.shape, dtype=getattr(torch, dtype_of(array)), device=device)
        return torch.as_tensor(array, device=device)

    def new(self, shape: tuple[int, ...], dtype: DTypeLike, zeroed: bool = False) -> DeviceArray:
        array = DeviceArray.of(self._own().memory, shape, dtype)
        if zeroed:
            size = math.prod(array.shape) * array.element_size()
            self._queue("cuMemsetD8Async", array.data_ptr(), 0, size)
        return array

    def staging(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        self._own()
        return np.asarray(PinnedArray.of(self._pinned, shape, dtype))

    def send(self, staged: NDArray[Any]) -> DeviceArray:
        array = self.new(staged.shape, staged.dtype)
        self._own().in_flight.append(staged)
        self._queue("cuMemcpyHtoDAsync_v2", array.data_ptr(), staged.ctypes.data, staged.nbytes)
        return array

    def download(self, array: Array) -> NDArray[Any]:
        """The values of a contiguous array are there after `wait`."""
        values = self.staging(array.shape, dtype_of(array))
        self._own().in_flight.append(values)
        self._queue("cuMemcpyDtoHAsync_v2", values.ctypes.data, array.data_ptr(), values.nbytes)
        return values

    def wait(self) -> None:
        stream = self._own()
        driver.call("cuEventRecord", stream.event, stream.handle, is_quick=True)
        driver.call("cuEventSynchronize", stream.event)
        stream.in_flight.clear()

    def free_spare_memory(self) -> None:
        self.wait()
        driver.call("cuCtxSynchronize")  # another stream's spare blocks may still be in use
        for pool in (self._pinned, *(stream.memory for stream in self._streams)):
            pool.empty()
        if torch := sys.modules.get("torch"):
            torch.cuda.empty_cache()

    def _queue(self, function: str, target: int, source: int, size: int) -> None:
        if size:
            driver.call(function, target, source, size, self.stream(), is_quick=True)

    def _own(self) -> _Stream:
        if not hasattr(self._local, "stream"):
            driver.call("cuCtxSetCurrent", self._context)
            self._local.stream = self._idle_stream()
        return self._local.stream

    def _idle_stream(self) -> _Stream:
        """That of a thread that has ended, or memory would follow the number of shards."""
        with self._handing_out:
            stream = next((s for s in self._streams if not s.owner.is_alive()), None)
            if stream is None:
                self._streams.append(stream := _Stream())
            stream.owner = threading.current_thread()
            return stream
