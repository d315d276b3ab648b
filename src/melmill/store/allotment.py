"""Has HDF5 allot a shard's datasets, which takes 40 us each under the GIL and HDF5's own lock.

For many datasets, this file therefore runs as a process apart. It imports nothing of melmill.
"""

import os
import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from functools import lru_cache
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

    def dismiss(self) -> None:
        """When no file is to come."""


class RemoteAllotter(Allotter):
    """Its process ends when this one does, however that comes about."""

    def __init__(self) -> None:
        command = [
            sys.executable,
            "-P",
            "-X",
            f"pycache_prefix={sys.pycache_prefix or ''}",
            __file__,
        ]
        self._process: Any = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def open(self, *arguments: Any) -> None:
        self._call("open", *arguments)

    def allot(self, rows: list[int], frames: list[int]) -> list[int]:
        return self._call("allot", rows, frames)

    def close(self) -> None:
        self._call("close")

    def dismiss(self) -> None:
        with suppress(BrokenPipeError), self._process:
            self._process.kill()

    def _call(self, *request: Any) -> Any:
        try:
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()
            answer = pickle.load(self._process.stdout)
        except (BrokenPipeError, EOFError):
            raise ChildProcessError("the process that writes HDF5's records has ended") from None
        if isinstance(answer, Exception):
            raise answer
        return answer


def _serve() -> None:
    import h5py  # noqa: F401 - while the job is still starting

    allotter = Allotter()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with suppress(BrokenPipeError, EOFError, pickle.UnpicklingError):
        while True:
            method, *arguments = pickle.load(sys.stdin.buffer)
            try:
                answer = getattr(allotter, method)(*arguments)
            except Exception as error:
                answer = error
            pickle.dump(answer, sys.stdout.buffer)
            sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    _serve()
