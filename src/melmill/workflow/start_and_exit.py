"""A run is a chain of processes, so the time that each takes to start and to end adds up."""

import atexit
import gc
import os
import sys
from contextlib import suppress


def hasten() -> None:
    """To be called before the libraries are imported."""
    gc.set_threshold(100_000)  # by default, the collector walks all modules again and again,
    atexit.register(gc.freeze)  # and takes them apart at the end
    _keep_bytecode()


def _keep_bytecode() -> None:
    """Where none may be written, as in containers, each process would compile every library."""
    if sys.dont_write_bytecode and not sys.pycache_prefix:
        cache = os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or "~/.cache")  # noqa: PTH111
        with suppress(OSError):
            os.makedirs(folder := f"{cache}/melmill/bytecode", exist_ok=True)  # noqa: PTH103
        if os.access(folder, os.W_OK):  # or it would only hide the bytecode that was installed
            sys.pycache_prefix, sys.dont_write_bytecode = folder, False
