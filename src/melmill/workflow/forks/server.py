"""The server forks a watcher for each client, and the watcher forks the job."""

import gc
import marshal
import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from threading import Thread

from melmill.base.parallel import end_with_parent
from melmill.bundled import JOB_MAIN

FLAG = "--serve"
_JOB = sys.executable, "-P", str(JOB_MAIN)
_CLIENT = sys.executable, "-PS", str(Path(__file__).with_name("client.py"))
_QUICK_COPIES = "glibc.cpu.x86_non_temporal_threshold=0x100000"  # as in the rule `normalize`


@contextmanager
def serving(downloads: bool, stderr: int | None = None) -> Iterator[list[str]]:
    """Gives the words that a job's arguments follow."""
    libraries = ["botocore.session", "pyarrow.parquet"] * downloads
    tunables = ":".join(filter(None, [_QUICK_COPIES, os.getenv("GLIBC_TUNABLES")]))
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("")  # Linux chooses a name, which is no file that a kill could leave behind
        listener.listen(socket.SOMAXCONN)
        address, descriptor = listener.getsockname()[1:].decode(), listener.fileno()
        server = subprocess.Popen(
            [*_JOB, FLAG, str(descriptor), str(os.getpid()), *libraries],
            pass_fds=[descriptor],
            env=os.environ | {"GLIBC_TUNABLES": tunables},
            stderr=stderr,
        )
    with server:
        try:
            yield [*_CLIENT, address, *_JOB]
        finally:
            server.kill()


def serve() -> Callable[[], object]:
    """Returns once for each job, in a process that has the job's arguments.

    Calling the result tells the client of success, without the wait for this process to end.
    """
    descriptor, parent, *libraries = sys.argv[2:]
    end_with_parent(int(parent))
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # a launcher may have left it ignored
    _import_ahead(libraries)
    client = _fork_for_each_client(socket.socket(fileno=int(descriptor)))
    command, temporary = marshal.load(client.makefile("rb"))
    watcher = os.getpid()
    if job := os.fork():
        _watch(job, client)
    end_with_parent(watcher)
    sys.argv[1:] = command[len(_JOB) :]
    os.environ.update(temporary)
    tempfile.tempdir = None  # so that it goes by those variables
    return lambda: client.send(b"\0")


def _import_ahead(libraries: list[str]) -> None:
    """Not torch, which takes seconds, and which a GPU's jobs mostly do without."""
    stages = "runner", "extract", "normalize", "validate", "publish", "report"
    with suppress(Exception):  # a job that meets the same fault will name it
        for name in (*(f"melmill.workflow.stages.{stage}" for stage in stages), "h5py", *libraries):
            import_module(name)
        import_module("melmill.report.page").template()
    gc.freeze()


def _fork_for_each_client(listener: socket.socket) -> socket.socket:
    with listener:
        while True:
            client, _ = listener.accept()
            peer = client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
            if struct.unpack("iII", peer)[1] == os.geteuid() and not os.fork():
                return client
            client.close()
            with suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass


def _watch(job: int, client: socket.socket) -> None:
    """Tells the client how the job ends. If the client ends first, the job goes with it."""

    def await_client() -> None:
        with suppress(OSError):
            client.recv(1)
        with suppress(ProcessLookupError):
            os.kill(job, signal.SIGKILL)

    Thread(target=await_client, daemon=True).start()
    status = os.waitstatus_to_exitcode(os.waitpid(job, 0)[1])
    with suppress(OSError):
        client.send(bytes([status if status >= 0 else 128 - status]))
    os._exit(0)
