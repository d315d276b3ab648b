"""Where melmill remembers what it has learned of containers. All of it can be learned again."""

import tempfile
from pathlib import Path

from platformdirs import user_cache_path

from melmill.base import digest
from melmill.errors import CorpusError
from melmill.version import __version__


def folder() -> Path:
    return user_cache_path("melmill") / "containers"


def require_for(container: str) -> None:
    """Most containers can do without the cache."""
    try:
        folder().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder()).close()
    except OSError as error:
        raise CorpusError(
            f"Reading {container} needs a cache, but {folder()} cannot be written "
            f"({error.strerror}). Set XDG_CACHE_HOME to a folder that can."
        ) from None


def place(container: str, kind: str) -> Path:
    """The same for every version of a container, so that none is left behind."""
    return folder() / f"{digest(container, __version__)}.{kind}"
