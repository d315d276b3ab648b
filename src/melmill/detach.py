"""Lets a command return while its work's process is still exiting: closing a GPU takes a second."""

import ctypes
import os
import signal
from collections.abc import Callable

_PR_SET_PDEATHSIG = 1


def continue_in_child() -> Callable[[], object]:
    """The parent ends as the child does, or with success as soon as the child calls the result."""
    reading, writing = os.pipe()
    parent = os.getpid()
    if child := os.fork():
        os.close(writing)
        if os.read(reading, 1):
            os._exit(0)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        os._exit(code if code >= 0 else 128 - code)  # as a shell reports a signal
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:  # killed before that took hold
        os._exit(1)
    return lambda: os.write(writing, b"!")
