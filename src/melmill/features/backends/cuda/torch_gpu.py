"""A GPU whose arrays are torch's tensors, on torch's current stream: that of the Python API."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray

from melmill.features.backends.cuda.runtime import Argument, CudaLauncher, Kernel, torch_dtype


class Gpu(CudaLauncher):
    def __init__(self, device: str | torch.device = "cuda") -> None:
        index = torch.device(device).index
        super().__init__(torch.cuda.current_device() if index is None else index)

    @cached_property
    def device(self) -> torch.device:
        return torch.device("cuda", self.ordinal)

    def stream(self) -> int:
        # As Triton asks for it: `torch.cuda.current_stream` takes longer than a launch.
        return torch._C._cuda_getCurrentRawStream(self.ordinal)

    def launch(self, kernel: Kernel, blocks: int, threads: int, *arguments: Argument) -> None:
        for argument in arguments:
            if isinstance(argument, torch.Tensor) and argument.get_device() != self.ordinal:
                raise ValueError(f"{kernel.name} runs on {self.device}, not {argument.device}.")
        super().launch(kernel, blocks, threads, *arguments)

    def staging(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        return torch.empty(shape, dtype=torch_dtype(np.dtype(dtype)), pin_memory=True).numpy()

    def send(self, staged: NDArray[Any]) -> torch.Tensor:
        pinned: Any = staged.base  # the tensor, whose memory torch keeps until the copy is done
        return pinned.to(self.device, non_blocking=True)
