"""Moves batches to the device and back, and makes do when its memory is short."""

import logging
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from melmill.base.parallel import ThreadPool
from melmill.errors import MelmillError
from melmill.features.backends.cuda.bare_gpu import BareGpu
from melmill.features.backends.cuda.checksums import checksums
from melmill.features.backends.cuda.compiler import KernelUnavailable
from melmill.features.frontend import Frontend
from melmill.features.ragged import Array, Ragged, dtype_of
from melmill.store.rows import Matrices

Item = TypeVar("Item")
Result = TypeVar("Result")

_BATCH_VALUES_IN_ALL = 1 << 28  # over all threads: with the queues, under 8 GB of host memory
_GPU_BATCH_VALUES = 3 << 23  # 26 minutes at 16 kHz: less is slower, and more takes memory
_CPU_BATCH_VALUES = 1 << 22
_PATIENCE = 20  # attempts at one utterance, while other threads and jobs hold the memory

log = logging.getLogger(__name__)


class Transfers:
    """On the CPU nothing moves."""

    def __init__(self, frontend: Frontend, threads: ThreadPool, batch_values: int | None) -> None:
        self._frontend, self._threads, launcher = frontend, threads, frontend.launcher
        self.gpu = self._hasher = launcher if isinstance(launcher, BareGpu) else None
        share = _BATCH_VALUES_IN_ALL // threads.count
        usual = min(_GPU_BATCH_VALUES if self.gpu else _CPU_BATCH_VALUES, share)
        self.batch_values = batch_values or usual
        """Samples or feature values in a batch. It shrinks when the GPU runs out of memory."""
        self.depth = max(1, share // self.batch_values)
        """Batches of one long recording that a thread may hold before they are written."""

    def staging(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """To fill, and then to `send`."""
        return self.gpu.staging(shape, dtype) if self.gpu else np.empty(shape, dtype)

    def send(self, staged: NDArray[Any]) -> Array:
        return self.gpu.send(staged) if self.gpu else staged

    def upload(self, frames: NDArray[Any]) -> Ragged:
        """As a batch of one float32 item."""
        staged = self.staging(frames.shape, np.float32)
        staged[...] = frames
        return Ragged.packed(self.send(staged), [len(frames)])

    def download(self, array: Array) -> NDArray[Any]:
        """The values are there after `wait`."""
        return self.gpu.download(array) if self.gpu else np.asarray(array)

    def wait(self) -> None:
        if self.gpu:
            with self._threads.idle():
                self.gpu.wait()

    def cast(self, batch: Ragged, dtype: str) -> Ragged:
        if dtype_of(batch.data) == dtype:
            return batch
        import torch

        return replace(batch, data=self._frontend.tensor(batch.data).to(getattr(torch, dtype)))

    def matrices(
        self, rows: NDArray[np.int64], batch: Ragged, values: NDArray[Any] | None = None
    ) -> Matrices:
        """`batch` on the host, unless `values` is that already. Use them after `wait`."""
        values = self.download(batch.data) if values is None else values
        result = Matrices(rows, batch.starts, batch.lengths, values, np.zeros(len(rows), np.uint64))
        if gpu := self._hasher:
            try:
                return result._replace(known=self.download(checksums(gpu, batch)).view(np.uint64))
            except KernelUnavailable as reason:
                log.warning("The CPU computes the checksums, more slowly. %s", reason)
                self._hasher = None
        # Now, while the values are in this core's cache.
        return result if self.gpu else result._replace(known=result.checksums())

    def retry_in_halves(
        self, compute: Callable[[Sequence[Item]], list[Result]], batch: Sequence[Item]
    ) -> list[Result]:
        """`compute(batch)`, in halves if the GPU's memory does not take it whole."""
        for _ in range(_PATIENCE):
            try:
                return compute(batch)
            except RuntimeError as error:
                if not _is_out_of_memory(error):
                    raise
            if self.gpu:  # after the handler, whose traceback holds the arrays
                self.gpu.free_spare_memory()
            if half := len(batch) // 2:
                self.batch_values = max(min(self.batch_values, 1 << 20), self.batch_values // 2)
                log.warning("Out of GPU memory; halving a batch of %d.", len(batch))
                halves = batch[:half], batch[half:]
                return [done for one in halves for done in self.retry_in_halves(compute, one)]
            time.sleep(0.25)
        raise MelmillError(
            "The GPU has too little free memory for one utterance. "
            "Stop what else uses it, lower --resources gpu, or set device: cpu."
        )

    def retry(self, compute: Callable[..., Result], *arguments: Any) -> Result:
        """For work that cannot be halved, and so waits for the GPU's memory."""
        return self.retry_in_halves(lambda _: [compute(*arguments)], [None])[0]


def _is_out_of_memory(error: RuntimeError) -> bool:
    """CUDA, cuFFT and cuBLAS have no error of their own for it, and say it in words."""
    return bool(re.search("OutOfMemory|out of memory|ALLOC_FAILED", repr(error)))
