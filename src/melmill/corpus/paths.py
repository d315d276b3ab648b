"""Where a manifest's audio paths point, and the ids that paths give."""

import os
import re
from pathlib import Path

from melmill.audio.containers.remote import as_url, is_allowed, is_url
from melmill.base.files import expanded, file_name
from melmill.corpus.containers import files
from melmill.corpus.reading import Malformed, Reading

_DRIVE = re.compile(r"[A-Za-z]:[\\/]")
_PLACEHOLDER = re.compile(r"^(?:\$|\$?\{)[A-Za-z_]\w*\}?/+")
_BY_OFFSET = re.compile(r"(.*)\.\w+:(\d+)(?::\d+)?")
_MAX_SEARCHES = 1000


class AudioPaths:
    """One folder is the base of all relative paths: `root`, or the first that holds one of them."""

    def __init__(
        self, manifest: str, reading: Reading, working_directory_first: bool = False, also: str = ""
    ) -> None:
        self.manifest, self._reading = manifest, reading
        folder, here = Path(manifest).parent, Path.cwd()
        near = [folder, folder / "clips"]
        first = [here, *near] if working_directory_first else [*near, here]
        bases = [*first, folder.parent, folder.parent.parent, Path(os.path.normpath(folder / also))]
        if root := reading.hints.root:
            bases = [Path(root)]
        self._bases = list(dict.fromkeys(_with_slash(base) for base in bases if base.parts))
        self._folder = _with_slash(folder)
        self._base = self._bases[0]
        self._searches = 0 if root else _MAX_SEARCHES

    def absolute(self, path: str) -> str:
        if path.startswith("/"):
            return path
        if ":" in path and _DRIVE.match(path):
            raise Malformed(f"{path} is no path on this machine; name a local copy of the audio")
        if ":" in path and is_url(path):
            return _allowed(as_url(path))
        if path.startswith("~/"):
            return str(expanded(path))
        path = _tidy(path)
        if self._searches:
            for base in self._bases:
                if file_name(base + path):
                    self._reading.watch(base + path)  # audio that turns up later decides anew
                if files.exists(base + path):
                    self._base, self._searches = base, 0
                    break
            else:
                self._searches -= 1
        return self._base + path if self._base[0] == "/" else _allowed(self._base + path)

    def id_of(self, path: str) -> str:
        """The path without its extension, from the manifest's folder on if it lies there."""
        name = _tidy(path).removeprefix(self._folder).lstrip("/")
        member = ":" in name and _BY_OFFSET.fullmatch(name)
        return f"{member[1]}-{member[2]}" if member else without_suffix(name)


def without_suffix(path: str) -> str:
    stem, dot, suffix = path.rpartition(".")
    return stem if dot and "/" not in suffix and stem[-1:] not in "/" else path


def _allowed(url: str) -> str:
    if not is_allowed(url):
        shown = re.sub(r"(?<=//)[^/]*@|\?.*", "", url)  # those parts may be secret
        raise Malformed(
            f"{shown} lies under no URL that the config names; if you trust it, give its bucket "
            "or folder as `root`, or else name a local copy of the audio"
        )
    return url


def _tidy(path: str) -> str:
    path = path.replace("\\", "/").removeprefix("./")
    return _PLACEHOLDER.sub("", path) if path[:1] in "${" else path


def _with_slash(folder: Path) -> str:
    return as_url(str(folder).rstrip("/")) + "/"
