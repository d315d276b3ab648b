"""Where a manifest's audio paths point, and the ids that paths give."""

import os
import re
from pathlib import Path

from melmill.base.files import expanded, file_name
from melmill.corpus.reading import Malformed, Reading

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+]+://")
_DRIVE = re.compile(r"[A-Za-z]:[\\/]")
_PLACEHOLDER = re.compile(r"^(?:\$|\$?\{)[A-Za-z_]\w*\}?/+")
_MAX_SEARCHES = 1000


class AudioPaths:
    """One folder is the base of all relative paths: `root`, or the first that holds one of them."""

    def __init__(
        self, manifest: str, reading: Reading, working_directory_first: bool = False, also: str = ""
    ) -> None:
        self._reading = reading
        folder, here = Path(manifest).parent, Path.cwd()
        near = [folder, folder / "clips"]
        first = [here, *near] if working_directory_first else [*near, here]
        bases = [*first, folder.parent, folder.parent.parent, Path(os.path.normpath(folder / also))]
        if root := reading.hints.root:
            bases = [Path(root)]
        self._bases = list(dict.fromkeys(_with_slash(base) for base in bases))
        self._folder = _with_slash(folder)
        self._base = self._bases[0]
        self._searches = 0 if root else _MAX_SEARCHES

    def absolute(self, path: str) -> str:
        if path.startswith("/"):
            return path
        if ":" in path and (_URL.match(path) or _DRIVE.match(path)):
            raise Malformed(f"{path} is no path on this machine; name a local copy of the audio")
        if path.startswith("~/"):
            return str(expanded(path))
        path = _tidy(path)
        if self._searches:
            for base in self._bases:
                if file_name(base + path):
                    self._reading.watch(base + path)  # audio that turns up later decides anew
                if os.path.lexists(base + path):
                    self._base, self._searches = base, 0
                    break
            else:
                self._searches -= 1
        return self._base + path

    def id_of(self, path: str) -> str:
        """The path without its extension, from the manifest's folder on if it lies there."""
        return without_suffix(_tidy(path).removeprefix(self._folder).lstrip("/"))


def without_suffix(path: str) -> str:
    stem, dot, suffix = path.rpartition(".")
    return stem if dot and "/" not in suffix and stem[-1:] not in "/" else path


def _tidy(path: str) -> str:
    path = path.replace("\\", "/").removeprefix("./")
    return _PLACEHOLDER.sub("", path) if path[:1] in "${" else path


def _with_slash(folder: Path) -> str:
    return str(folder).rstrip("/") + "/"
