"""What readers ask of a path. It may be local or a URL, and may lead into an archive."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from melmill.audio import File, Location, Lost
from melmill.audio.containers.remote import as_url, is_url
from melmill.audio.containers.stored import Stored
from melmill.audio.fingerprint import signature as local_signature
from melmill.audio.formats import is_audio_name
from melmill.corpus.containers import bucket
from melmill.corpus.containers.archive import Archive
from melmill.corpus.containers.offsets import at_offset
from melmill.corpus.containers.scanning import tidy
from melmill.errors import CorpusError, Rejected

ARCHIVE = r"\.(?:tar|tar\.gz|tgz|zip)"
TABLE = re.compile(r"\.(parquet|arrow)$", re.IGNORECASE)
CONTAINER = re.compile(rf"{ARCHIVE}$|{TABLE.pattern}", re.IGNORECASE)
_ENTRANCE = re.compile(rf"{ARCHIVE}(?=/|$)|\.ark(?=:\d+$)|\.zip(?=:\d+:\d+$)", re.IGNORECASE)
_OPEN_ARCHIVES = 128


def forget() -> None:
    """Planning looks at each container once, and begins with this."""
    bucket.forget()
    _is_container.cache_clear()
    archive.cache_clear()


def is_plain(path: str) -> bool:
    """Whether the operating system alone can answer for it."""
    return not is_url(path) and not _split(path)


def locate(path: str) -> Location:
    if path[:1] == "/" and not _ENTRANCE.search(path):  # as nearly all are, so this comes first
        return File(path)
    if not (inside := _split(path)) or not inside[1]:
        return bucket.locate(as_url(path)) if is_url(path) else File(path)
    container, name = inside
    if name[0] == "/" and (opened := archive(container)):
        return opened.locate(name[1:])
    if name[0] == ":" and (file := stored(container)):
        return at_offset(file, name)
    why = Rejected("missing", f"{container} does not exist")
    return Lost.of(container, name.removeprefix("/"), why)


def exists(path: str | Path) -> bool:
    if is_plain(path := str(path)):
        return os.path.lexists(path)
    if (inside := _split(path)) and inside[1][:1] == ":":
        return bool(stored(inside[0]))
    return is_file(path) or is_folder(path)


def is_file(path: str | Path) -> bool:
    if not (inside := _split(path := str(path))):
        return bool(stored(path))
    opened = archive(inside[0]) if inside[1] else None
    return bool(opened and tidy(inside[1]) in opened.members)


def is_folder(path: str | Path) -> bool:
    """An archive is one."""
    if not (inside := _split(path := str(path))):
        return not stored(path) and any(names_in(path)) if is_url(path) else Path(path).is_dir()
    return any(names_in(path)) if inside[1] else bool(stored(inside[0]))


def entries(folder: str) -> dict[str, bool]:
    """Each name but the hidden ones, and whether it is a link. A folder's ends with a slash."""
    if is_plain(folder):
        with os.scandir(folder) as scan:
            shown = [entry for entry in scan if entry.name[0] != "."]
        return {entry.name + "/" * _is_folder(entry): entry.is_symlink() for entry in shown}
    if inside := _split(folder):
        names = opened.folders.get(tidy(inside[1]), {}) if (opened := archive(inside[0])) else {}
    else:
        names = dict.fromkeys(bucket.names_in(as_url(folder)))
    return {name: False for name in names if name[0] != "."}


def names_in(folder: str) -> Iterator[str]:
    """The same, and none for a folder that cannot be listed."""
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        yield from entries(folder)


def open_file(path: str) -> BinaryIO:
    if is_plain(path):
        return Path(path).open("rb")
    if (inside := _split(path)) and (opened := archive(inside[0])):
        return opened.open(inside[1])
    if not inside and (file := stored(path)):
        return file.open()
    raise CorpusError(f"{path} cannot be read: it does not exist")


def outermost(path: str) -> str:
    """The file, folder or object whose signature answers for `path`."""
    return inside[0] if (inside := _split(path)) else as_url(path) if is_url(path) else path


def to_watch(audio: Location) -> str | None:
    """For audio in a bucket: its container, or the folder whose listing has its version."""
    if not ((url := audio.container()) and is_url(url)):
        return None
    return url if url != str(audio) or _ENTRANCE.search(url) else url.rpartition("/")[0]


def signature(path: str) -> int:
    return bucket.signature(path) if is_url(path) else local_signature([path])


def stored(path: str) -> Stored | None:
    if is_url(path):
        return bucket.find(as_url(path))
    try:
        status = Path(path).stat()
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    return Stored.local(path, status) if stat.S_ISREG(status.st_mode) else None


@lru_cache(_OPEN_ARCHIVES)
def archive(path: str) -> Archive | None:
    return Archive(file) if (file := stored(path)) else None


def _is_folder(entry: os.DirEntry[str]) -> bool:
    if not entry.is_symlink():
        return entry.is_dir()
    # Following a link costs a request to the storage, so one named like audio is taken for audio.
    return not is_audio_name(entry.name) and os.path.isdir(entry.path)  # noqa: PTH112


def _split(path: str) -> tuple[str, str] | None:
    """The container, and what follows it: nothing, or from a slash or a colon on."""
    at = 0
    while entrance := _ENTRANCE.search(path, at):
        container, at = path[: entrance.end()], entrance.end()
        if _is_container(container):
            return as_url(container) if is_url(path) else container, path[at:]
    return None


@lru_cache(1 << 12)
def _is_container(path: str) -> bool:
    """A folder may be named like one."""
    if is_url(path):
        return bool(stored(path)) or not bucket.names_in(as_url(path))
    return not os.path.isdir(path)  # noqa: PTH112 - pathlib's raises on a stale mount
