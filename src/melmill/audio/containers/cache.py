"""Where melmill remembers what it has learned of containers. All of it can be learned again."""

from pathlib import Path

from platformdirs import user_cache_path

from melmill.base import digest
from melmill.version import __version__


def folder() -> Path:
    return user_cache_path("melmill") / "containers"


def place(container: str, kind: str) -> Path:
    """The same for every version of a container, so that none is left behind."""
    return folder() / f"{digest(container, __version__)}.{kind}"
