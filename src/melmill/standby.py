"""Lets one process take job after job, so that torch is loaded and the GPU opened only once.

A job's command only hands its arguments to a worker and waits. If none stands by, it forks one.
They meet at sockets of Linux's abstract kind, which vanish with their processes.
"""

import hashlib
import json
import os
import secrets
import select
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

OPTION = "--standby="
PATIENCE_SECONDS = 10.0

_PLACES = 256
_POLL_SECONDS = 0.05
_LONGEST_REQUEST = 1 << 16
_ACCEPTED, _SUCCEEDED, _FAILED = b"a", b"s", b"f"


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
    places = _places(beacon)
    for place in places:
        with _new_socket() as worker:
            if _hand_over(worker, place, arguments):
                _await_outcome(worker)
    worker, command = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    if child := os.fork():
        command.close()
        _await_outcome(worker, child)
    worker.close()
    return Worker(beacon, places, command)


class Worker:
    """Dies at once if the command whose job it is doing is killed."""

    def __init__(self, beacon: str, places: list[str], command: socket.socket) -> None:
        self._beacon, self._places = beacon, places
        self._begin(command)

    def fail(self) -> None:
        """The command fails once this process has exited."""
        self._command.send(_FAILED)

    def succeed(self) -> None:
        """The command returns at once."""
        self._answered.set()
        self._command.send(_SUCCEEDED)

    def succeed_and_wait(self, is_needed: Callable[[], bool]) -> list[str] | None:
        """The next job's arguments, or None if no job comes."""
        with _new_socket() as door:
            is_open = any(_listen(door, place) for place in self._places)
            self.succeed()  # only now, or the next command might come too early
            deadline = time.monotonic() + PATIENCE_SECONDS
            while is_open and time.monotonic() < deadline and self._run_goes_on() and is_needed():
                if select.select([door], [], [], _POLL_SECONDS)[0]:
                    with suppress(OSError, ValueError):  # that command has been killed
                        return self._accept(door.accept()[0])
        return None

    def _accept(self, command: socket.socket) -> list[str]:
        _check_user(command)
        arguments: list[str] = json.loads(command.recv(_LONGEST_REQUEST))
        command.send(_ACCEPTED)
        self._begin(command)
        return arguments

    def _begin(self, command: socket.socket) -> None:
        self._command, self._answered = command, threading.Event()

        def watch(answered: threading.Event) -> None:
            with command, suppress(OSError):
                command.recv(1)  # nothing comes but the end
            if not answered.is_set():
                os._exit(1)

        threading.Thread(target=watch, args=[self._answered], daemon=True).start()

    def _run_goes_on(self) -> bool:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe:
            return probe.connect_ex(f"\0{self._beacon}") == 0


def _places(beacon: str) -> list[str]:
    """Where those workers listen that would do a job just as this process would."""
    variables = sorted(item for item in os.environ.items() if not item[0].endswith("_THREADS"))
    alike = sys.executable, os.stat(os.curdir).st_ino, variables  # noqa: PTH116
    key = hashlib.sha256(ascii(alike).encode()).hexdigest()[:16]
    return [f"\0{beacon}-{key}-{place}" for place in range(_PLACES)]


def _new_socket() -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def _listen(door: socket.socket, place: str) -> bool:
    try:
        door.bind(place)
    except OSError:
        return False
    door.listen()
    return True


def _hand_over(worker: socket.socket, place: str, arguments: list[str]) -> bool:
    try:
        worker.connect(place)
        _check_user(worker)
        worker.send(json.dumps(arguments).encode())
        return worker.recv(1) == _ACCEPTED
    except OSError:  # nobody is there, or another command was quicker
        return False


def _check_user(connection: socket.socket) -> None:
    """Anyone on the host can reach an abstract socket."""
    _, user, _ = struct.unpack(
        "iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    )
    if user != os.geteuid():
        raise PermissionError


def _await_outcome(worker: socket.socket, child: int = 0) -> NoReturn:
    outcome = worker.recv(1)
    if outcome == _SUCCEEDED:
        os._exit(0)
    worker.recv(1)  # its end, by which it has let go of the GPU
    if not (child and os.waitpid(child, 0)[1] == 0):
        if not outcome:
            message = "melmill: The job's process ended abruptly. Did the host run out of memory?"
            print(message, file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)
