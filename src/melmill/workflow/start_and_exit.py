"""A run is a chain of processes, so the time that each takes to start and to end adds up."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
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


def answer_before_exit() -> Callable[[], object]:
    """Forks, and returns in the child. The parent succeeds as soon as the result is called.

    That spares the next job the wait while a GPU and its pinned memory are given back.
    """
    from melmill.base.parallel import end_with_parent

    parent, (answer, answering) = os.getpid(), os.pipe()
    if not (child := os.fork()):
        end_with_parent(parent)
        return lambda: os.write(answering, b"!")
    os.close(answering)
    status = 0 if os.read(answer, 1) else os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os._exit(status if status >= 0 else 128 - status)
