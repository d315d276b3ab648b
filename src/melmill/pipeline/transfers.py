"""Moves batches to the device and back. Each thread has a CUDA stream, so their work overlaps."""

import logging
import re
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray

from melmill.errors import MelmillError
from melmill.features.backends.cuda.checksums import checksums
from melmill.features.backends.cuda.compiler import KernelUnavailable
from melmill.features.backends.cuda.runtime import Launcher
from melmill.features.ragged import Ragged
from melmill.store.rows import HeldRows, checksum_of

Item = TypeVar("Item")
Result = TypeVar("Result")

_BATCH_VALUES_IN_ALL = 1 << 28  # over all threads: with the queues, under 8 GB of host memory
_GPU_BATCH_VALUES = 1 << 25  # 35 minutes at 16 kHz: more takes longer to pin than it saves
_CPU_BATCH_VALUES = 1 << 20
_PATIENCE = 20  # attempts at one utterance, while other threads and jobs hold the memory

log = logging.getLogger(__name__)


class Transfers:
    def __init__(
        self,
        device: torch.device,
        launcher: Launcher | None,
        threads: int,
        batch_values: int | None,
    ) -> None:
        self.device, self.on_gpu = device, device.type == "cuda"
        usual = min(_GPU_BATCH_VALUES, _BATCH_VALUES_IN_ALL // threads)
        self.batch_values = batch_values or (usual if self.on_gpu else _CPU_BATCH_VALUES)
        """Samples or feature values in a batch. It shrinks when the GPU runs out of memory."""
        self.depth = max(1, usual // self.batch_values)
        """Batches that a thread may hold before they are written."""
        self._launcher, self._local = launcher, threading.local()

    def enter(self) -> None:
        """Give the calling thread its stream."""
        if self.on_gpu and not hasattr(self._local, "stream"):
            self._local.stream = self.retry(torch.cuda.Stream, self.device)
            torch.cuda.set_stream(self._local.stream)

    def staging(self, shape: tuple[int, ...], dtype: DTypeLike) -> torch.Tensor:
        kind = getattr(torch, np.dtype(dtype).name)
        return torch.empty(shape, dtype=kind, pin_memory=self.on_gpu)

    def send(self, staged: torch.Tensor) -> torch.Tensor:
        return staged.to(self.device, non_blocking=True)

    def upload(self, arrays: Sequence[NDArray[Any]]) -> Ragged:
        """An array that occurs several times travels once."""
        distinct = {id(array): array for array in arrays}
        sizes = [len(array) for array in distinct.values()]
        staged = self.staging((sum(sizes), *arrays[0].shape[1:]), arrays[0].dtype)
        np.concatenate(list(distinct.values()), out=staged.numpy())
        place = {key: at for at, key in enumerate(distinct)}
        return Ragged.packed(self.send(staged), sizes).select([place[id(a)] for a in arrays])

    def download(self, tensor: torch.Tensor) -> NDArray[Any]:
        """The values are there after `wait`."""
        if not self.on_gpu:
            return tensor.numpy()
        host = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True)
        return host.copy_(tensor, non_blocking=True).numpy()

    def download_items(self, batch: Ragged, dtype: str) -> list[HeldRows]:
        stored = replace(batch, data=batch.data.to(getattr(torch, dtype)))
        return self.with_checksums(self.download(stored.data), stored)

    def with_checksums(self, values: NDArray[Any], batch: Ragged) -> list[HeldRows]:
        """The items of `values`, which is the host's copy of `batch`. Use them after `wait`."""
        bounds = zip(batch.starts.tolist(), (batch.starts + batch.lengths).tolist(), strict=True)
        items = [values[start:stop] for start, stop in bounds]
        sums = np.zeros(len(items), np.uint64)
        if launcher := self._launcher:
            try:
                sums = self.download(checksums(launcher, batch)).view(np.uint64)
            except KernelUnavailable as reason:
                log.warning("The CPU computes the checksums, more slowly. %s", reason)
                self._launcher = None
        elif not self.on_gpu:  # now, while the values are in this core's cache
            sums[:] = [checksum_of(item) for item in items]
        return [HeldRows(item, sums, place) for place, item in enumerate(items)]

    def wait(self) -> None:
        if self.on_gpu:
            done = torch.cuda.Event(blocking=True)  # sleeps, and leaves the core to the readers
            done.record(torch.cuda.current_stream(self.device))
            done.synchronize()

    def retry_in_halves(
        self, compute: Callable[[list[Item]], list[Result]], batch: list[Item]
    ) -> list[Result]:
        """`compute(batch)`, in halves if the GPU's memory does not take it whole."""
        for _ in range(_PATIENCE):
            try:
                return compute(batch)
            except RuntimeError as error:
                if not _is_out_of_memory(error):
                    raise
            torch.cuda.empty_cache()  # after the handler, whose traceback holds the tensors
            if len(batch) > 1:
                self.batch_values = max(
                    min(self.batch_values, _CPU_BATCH_VALUES), self.batch_values // 2
                )
                log.warning("Out of GPU memory; halving a batch of %d.", len(batch))
                half = len(batch) // 2
                return self.retry_in_halves(compute, batch[:half]) + self.retry_in_halves(
                    compute, batch[half:]
                )
            time.sleep(0.25)
        raise MelmillError(
            "The GPU has too little free memory for one utterance. "
            "Stop what else uses it, lower --resources gpu, or set device: cpu."
        )

    def retry(self, compute: Callable[..., Result], *arguments: Any) -> Result:
        """For work that cannot be halved, and so waits for the GPU's memory."""
        return self.retry_in_halves(lambda _: [compute(*arguments)], [None])[0]


def _is_out_of_memory(error: RuntimeError) -> bool:
    """Only torch's own allocator has an error for it. CUDA, cuFFT and cuBLAS say it in words."""
    said = re.search("out of memory|ALLOC_FAILED", str(error))
    return isinstance(error, torch.OutOfMemoryError) or bool(said)
