"""Lets one process take job after job, so that torch is loaded and the GPU opened only once.

A job's command only hands its arguments to a worker and waits. If none stands by, it forks one.
They meet at sockets of Linux's abstract kind, which vanish with their processes.
"""

import hashlib
import json
import os
import resource
import secrets
import select
import socket
import struct
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

OPTION = "--standby="
PATIENCE_SECONDS = 10.0

_PLACES = 256
_POLL_SECONDS = 0.05
_LONGEST_REQUEST = 1 << 20
_ACCEPTED, _SUCCEEDED, _FAILED = b"a", b"s", b"f"
_READ_AT_START = ("CUDA", "HDF5", "LD_", "NUMBA", "PYTHON", "PYTORCH", "TORCH", "XDG_CACHE")
"""A worker takes on a job's environment, but it is too late for variables that begin so."""


class Beacon:
    """Shows a run's workers that it goes on."""

    def __init__(self) -> None:
        self.name = f"melmill-{secrets.token_hex(8)}"
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(f"\0{self.name}")

    def close(self) -> None:
        self._socket.close()


def delegate(beacon: str, arguments: list[str]) -> "Worker":
    """Exits with the job's status. Returns only in a new worker, which has that job to do."""
    request = json.dumps([arguments, dict(os.environ)]).encode()
    for place in _places(beacon):
        with _new_socket() as line:
            if _hand_over(line, place, request):
                _await_outcome(line)
    to_worker, to_command = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    if child := os.fork():
        to_command.close()
        _await_outcome(to_worker, child)
    to_worker.close()
    return Worker(beacon, to_command)


class Worker:
    """Dies at once if the command whose job it is doing is killed."""

    def __init__(self, beacon: str, command: socket.socket) -> None:
        self._beacon, self._places, self._door = beacon, _places(beacon), _new_socket()
        self._serve(command)

    def offer(self) -> None:
        """For one more job. Call this before `succeed`, or that job might come too early."""
        for place in self._places:
            with suppress(OSError):  # another worker is there
                self._door.bind(place)
                self._door.listen()
                return

    def succeed(self) -> None:
        """The command returns at once."""
        self._answered.set()
        self._command.send(_SUCCEEDED)

    def fail(self) -> None:
        """The command fails once this process has exited."""
        self._command.send(_FAILED)

    def next_job(self, is_needed: Callable[[], bool]) -> list[str] | None:
        """Its arguments, or None if no job comes. The offer ends either way."""
        door, self._door = self._door, _new_socket()
        deadline = time.monotonic() + PATIENCE_SECONDS
        with door:
            while door.getsockname() and self.run_goes_on() and is_needed():
                if select.select([door], [], [], _POLL_SECONDS)[0]:
                    with suppress(OSError, ValueError):  # a stranger, or one that has been killed
                        return self._accept(door.accept()[0])
                if time.monotonic() > deadline:
                    break
        return None

    def run_goes_on(self) -> bool:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe:
            return probe.connect_ex(f"\0{self._beacon}") == 0

    def _accept(self, command: socket.socket) -> list[str]:
        _check_user(command)
        arguments, environment = json.loads(command.recv(_LONGEST_REQUEST))
        command.send(_ACCEPTED)
        self._serve(command)
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        tempfile.tempdir = None
        return list(arguments)

    def _serve(self, command: socket.socket) -> None:
        self._command, self._answered = command, threading.Event()

        def watch(answered: threading.Event) -> None:
            with command, suppress(OSError):
                command.recv(1)  # nothing comes but the end
            if not answered.is_set():
                os._exit(1)

        threading.Thread(target=watch, args=[self._answered], daemon=True).start()


def _places(beacon: str) -> list[str]:
    """Where those workers listen that would do a job just as this process would."""
    variables = sorted(item for item in os.environ.items() if item[0].startswith(_READ_AT_START))
    alike = sys.executable, os.stat(os.curdir).st_ino, variables, _inherited()  # noqa: PTH116
    key = hashlib.sha256(ascii(alike).encode()).hexdigest()[:16]
    return [f"\0{beacon}-{key}-{place}" for place in range(_PLACES)]


def _inherited() -> tuple[object, ...]:
    """What `umask`, `nice`, `taskset` or `ulimit` in front of a command would change."""
    os.umask(mask := os.umask(0o077))
    limits = resource.RLIMIT_AS, resource.RLIMIT_DATA, resource.RLIMIT_FSIZE
    return mask, os.nice(0), sorted(os.sched_getaffinity(0)), *map(resource.getrlimit, limits)


def _new_socket() -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def _hand_over(line: socket.socket, place: str, request: bytes) -> bool:
    try:
        line.connect(place)
        _check_user(line)
        line.send(request)
        return line.recv(1) == _ACCEPTED
    except OSError:  # nobody is there, or another command was quicker
        return False


def _check_user(connection: socket.socket) -> None:
    """Anyone on the host can reach an abstract socket."""
    peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    if struct.unpack("iII", peer)[1] != os.geteuid():
        raise PermissionError


def _await_outcome(line: socket.socket, child: int = 0) -> NoReturn:
    """A worker that is this process's `child` may also succeed by exiting."""
    outcome = line.recv(1)
    if outcome == _SUCCEEDED:
        os._exit(0)
    line.recv(1)  # its end, by which it has let go of the GPU
    if child and os.waitpid(child, 0)[1] == 0:
        os._exit(0)
    if not outcome:
        message = "melmill: The job's process ended abruptly. Did the host run out of memory?"
        print(message, file=sys.stderr, flush=True)
    os._exit(1)
