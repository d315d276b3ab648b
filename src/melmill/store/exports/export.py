"""An export is an archive for each shard, and files that list what the archives hold."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from melmill.config import Settings
from melmill.store.layout import Layout
from melmill.store.plan import Plan
from melmill.store.rows import Rows
from melmill.store.shard import ShardReader


class Export(NamedTuple):
    name: str
    suffix: str
    bytes_per_value: float
    threads: int
    write_archive: Callable[[ShardReader, Path, BinaryIO, int], dict[int, str]]
    """From a shard, its listing, the archive and the threads to each row's key in the archive."""
    holds: Callable[[BinaryIO, str, Rows], bool]
    """Whether an archive has these values under this key."""
    files: Callable[[Layout, Settings], list[Path]]
    write_files: Callable[[Plan, int], None]
    disagreements: Callable[[Plan, Layout, int], Iterator[str]]
    """Of the files with the archives, given where the output lay when they were written."""
    has_manifests: bool = False
    """Whether the files follow the config's `name` and `shuffled`."""
    check: Callable[[Settings], None] = lambda settings: None

    @property
    def rules(self) -> tuple[str, str]:
        """That of the archives, and that of the files."""
        return f"export_{self.suffix}", f"export_{self.name}"
