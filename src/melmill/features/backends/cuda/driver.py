"""The few functions of NVIDIA's driver that run kernels.

They are called by ctypes, which can keep the GIL through those that only queue work: handing it
to another thread and back takes longer than they do.
"""

import ctypes
from functools import cache
from typing import Any

from melmill.features.backends.cuda.compiler import KernelError

_OUT_OF_MEMORY = 2


class OutOfMemoryError(RuntimeError):
    """Of the GPU, or of pinned memory."""


def call(function: str, *arguments: int | bytes, is_quick: bool = False) -> None:
    """Every number is passed in 64 bits, which suits narrower parameters too."""
    library = _library(is_quick)
    words = [word if isinstance(word, bytes) else ctypes.c_uint64(word) for word in arguments]
    if status := getattr(library, function)(*words):
        if status == _OUT_OF_MEMORY:
            raise OutOfMemoryError(f"The GPU ran out of memory in {function}.")
        library.cuGetErrorName(status, ctypes.byref(name := ctypes.c_char_p()))
        raise KernelError(
            f"CUDA's {function} failed with {(name.value or b'%d' % status).decode()}."
        )


def get(function: str, *arguments: int | bytes, is_quick: bool = False) -> int:
    """For a function whose first parameter points to its result."""
    result = ctypes.c_uint64()
    call(function, ctypes.addressof(result), *arguments, is_quick=is_quick)
    return result.value


@cache
def _library(keeps_gil: bool) -> Any:
    return (ctypes.PyDLL if keeps_gil else ctypes.CDLL)("libcuda.so.1")
