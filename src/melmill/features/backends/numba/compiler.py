"""Compiles a function that runs without the GIL, and keeps the result on disk."""

import contextlib
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
from numpy.typing import NDArray
from platformdirs import user_cache_path

from melmill.base import digest
from melmill.version import __version__

Array = NDArray[Any]

_redirecting = threading.Lock()


def compiled(*arguments: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """For a function of these Numba types that returns nothing."""

    def compile_now(function: Callable[..., None]) -> Callable[..., None]:
        result = inner(function)
        with _redirecting, contextlib.suppress(RuntimeError):  # an unwritable cache only costs time
            usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_cache_folder())
            try:
                result.enable_caching()
            finally:
                numba.config.CACHE_DIR = usual
        result.compile(numba.void(*arguments))
        result.disable_compile()
        return result

    return compile_now


def inner(function: Callable[..., Any]) -> Any:
    """For a function that only compiled ones call."""
    return numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)


def array(dtype: str, dimensions: int = 1, writable: bool = False) -> Any:
    """The type of a contiguous array."""
    return numba.types.Array(getattr(numba, dtype), dimensions, "C", readonly=not writable)


def _cache_folder() -> Path:
    """Numba would miss a change in a neighbouring file, and let a cluster's nodes collide."""
    sources = [path.read_text() for path in sorted(Path(__file__).parent.glob("*.py"))]
    processor = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    compiler = numba.__version__, numba.config.BOUNDSCHECK
    return user_cache_path("melmill") / "numba" / digest(sources, processor, compiler, __version__)
