"""Files that are either complete or absent, and the digests that name and check them."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import xxhash

from melmill.base.locks import try_lock
from melmill.errors import ConfigError

Json = dict[str, Any]

_MARK, _UNFINISHED = ".melmill-tmp", ".melmill-part"
_CHUNK_BYTES = 1 << 22


@contextmanager
def atomic(path: Path) -> Iterator[BinaryIO]:
    """A new file under a temporary name, synced and renamed to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # A lock shows that the writer is alive. It is on a file apart, since on SMB it would keep
    # out every other descriptor, such as HDF5's.
    mark = path.with_name(f".{os.urandom(8).hex()}{_MARK}")
    temporary = mark.with_suffix(_UNFINISHED)
    try:
        with mark.open("xb") as held:
            try_lock(held.fileno())
            with temporary.open("x+b") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
        mark.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as file:
        file.write(content)


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, json.dumps(value, indent=2, allow_nan=False).encode() + b"\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_at(descriptor: int, content: memoryview, offset: int) -> None:
    while content:
        written = os.pwrite(descriptor, content, offset)
        content, offset = content[written:], offset + written


def read_range(descriptor: int, begin: int, end: int) -> Iterator[bytes]:
    """The bytes from `begin` to `end`, or to the end of the file, in chunks."""
    while begin < end and (chunk := os.pread(descriptor, min(end - begin, _CHUNK_BYTES), begin)):
        begin += len(chunk)
        yield chunk


def remove_unfinished(folder: Path, deadline: float = 0.0) -> None:
    """Delete the temporary files of writers that are known to be dead by a monotonic `deadline`."""
    for mark in folder.rglob(f".*{_MARK}"):
        with suppress(FileNotFoundError), mark.open("r+b") as file:  # its writer may finish
            is_dead = partial(try_lock, file.fileno(), if_unsupported=False)
            while not (dead := is_dead()) and time.monotonic() < deadline:
                time.sleep(0.02)
            if dead:
                mark.with_suffix(_UNFINISHED).unlink(missing_ok=True)
                mark.unlink()


def checksum(path: Path | str) -> int:
    state = xxhash.xxh3_64()
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a FIFO must not hang the job
    try:
        for chunk in read_range(descriptor, 0, os.fstat(descriptor).st_size):
            state.update(chunk)
    finally:
        os.close(descriptor)
    return state.intdigest()


def digest(*parts: Any) -> str:
    """A short name for values that JSON can hold."""
    return xxhash.xxh3_64_hexdigest(json.dumps(parts, sort_keys=True).encode())


def text_bytes(text: str) -> bytes:
    """UTF-8 that also carries the undecodable bytes of a file name."""
    return text.encode("utf-8", "surrogatepass")


def expanded(path: str) -> Path:
    try:
        return Path(path).expanduser()
    except RuntimeError:
        raise ConfigError(
            f"The path '{path}' starts at a home folder that is unknown. Write it out in full."
        ) from None


def file_name(path: str) -> bytes:
    """Empty if no file can have this name."""
    try:
        return b"" if "\0" in path else os.fsencode(path)
    except UnicodeEncodeError:
        return b""
