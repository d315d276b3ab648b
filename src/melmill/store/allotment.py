"""Has HDF5 allot a shard's datasets, which takes 40 us each under the GIL and HDF5's own lock.

For many datasets, this file therefore runs in processes apart, which import nothing of melmill.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from multiprocessing.connection import Connection, Pipe
from typing import Any


def space_only() -> Any:
    """For a dataset that gets its place at once, and whose values HDF5 leaves alone."""
    import h5py

    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    creation.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
    creation.set_obj_track_times(False)
    return creation


class Allotter:
    """Works on one file at a time."""

    def open(self, path: str, rows: int, dim: int, dtype: str, attributes: dict[str, Any]) -> None:
        import h5py
        import numpy as np

        # HDF5 keeps its records in blocks of this size. Between them the values lie end to end.
        block = min(2048 + 400 * rows, 1 << 19)
        self._file = h5py.File(path, "w", locking=False, track_order=False, meta_block_size=block)
        self._file.attrs.update(attributes)
        self._space = lru_cache(4096)(lambda frames: h5py.h5s.create_simple((frames, dim)))
        self._type = h5py.h5t.py_create(np.dtype(dtype))
        self._creation = space_only()

    def allot(self, rows: list[int], frames: list[int]) -> list[int]:
        """Where in the file each dataset's values belong."""
        from h5py import h5d

        file, spaces = self._file.id, map(self._space, frames)
        return [
            h5d.create(file, b"%d" % row, self._type, space, self._creation).get_offset()
            for row, space in zip(rows, spaces, strict=True)
        ]

    def close(self) -> None:
        self._file.close()


class RemoteAllotter(Allotter):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def open(self, *arguments: Any) -> None:
        self._call("open", *arguments)

    def allot(self, rows: list[int], frames: list[int]) -> list[int]:
        return self._call("allot", rows, frames)

    def close(self) -> None:
        self._call("close")

    def _call(self, *request: Any) -> Any:
        try:
            self._connection.send(request)
            answer = self._connection.recv()
        except (ConnectionError, EOFError):
            raise ChildProcessError("the process that writes HDF5's records has ended") from None
        if isinstance(answer, Exception):
            raise answer
        return answer


@contextmanager
def remote_allotters(count: int) -> Iterator[list[Allotter]]:
    """Each has a process, which ends with the block or with this one, however that comes about."""
    from melmill.base.parallel import bytecode_environment

    near, far = zip(*(Pipe() for _ in range(count)), strict=True)
    descriptors = [end.fileno() for end in far]
    command = [sys.executable, "-P", __file__, *map(str, descriptors)]
    environment = os.environ | bytecode_environment()
    with subprocess.Popen(command, env=environment, pass_fds=descriptors), ExitStack() as stack:
        for end in far:
            end.close()
        yield [RemoteAllotter(stack.enter_context(end)) for end in near]


def _serve(connection: Connection) -> None:
    allotter = Allotter()
    with suppress(OSError, EOFError):
        while True:
            method, *arguments = connection.recv()
            try:
                answer = getattr(allotter, method)(*arguments)
            except Exception as error:
                answer = error
            connection.send(answer)


def _serve_each(connections: list[Connection]) -> None:
    """In forks, which share the time that h5py's import takes."""
    import h5py  # noqa: F401

    children = []
    while connections:
        with connections.pop() as own:
            if not (child := os.fork()):
                connections.clear()  # which closes them, so that each end has one process
                _serve(own)
                return
        children.append(child)
    for child in children:
        os.waitpid(child, 0)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _serve_each([Connection(int(descriptor)) for descriptor in sys.argv[1:]])
    os._exit(0)
