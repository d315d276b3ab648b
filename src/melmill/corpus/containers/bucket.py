"""Objects as files in folders. One listing answers for all that lies under it, until `forget`."""

import threading
from collections import defaultdict
from functools import cache

from melmill.audio import Lost, Member
from melmill.audio.containers import remote
from melmill.audio.containers.members import Place
from melmill.audio.containers.stored import Stored
from melmill.audio.location import Seconds
from melmill.base import digest
from melmill.corpus.containers.archive import folders_of
from melmill.corpus.containers.scanning import seconds_of
from melmill.errors import Rejected

_Folder = dict[str, Stored | None]
"""By name. That of a folder ends with a slash."""

_folders: dict[str, _Folder] = {}
_listed_with: dict[str, int] = {}
_listing = defaultdict[str, threading.Lock](threading.Lock)
_found: dict[str, Stored | None] = {}
"""By URL, the objects that no listing answers for."""


def forget() -> None:
    for known in (_folders, _listed_with, _listing, _found):
        known.clear()
    for function in (signature, _seconds_a_byte):
        function.cache_clear()


def find(url: str) -> Stored | None:
    folder, _, name = url.rpartition("/")
    if (known := _known(folder)) is not None:
        return known.get(name)
    if url not in _found and remote.is_allowed(url):
        _found[url] = Stored(url, *facts) if (facts := remote.ask(url)) else None
    return _found.get(url)


def learn(found: dict[str, Stored | None]) -> None:
    """What `find` has given in another process, so that this one need not ask."""
    _found.update(found)


def names_in(url: str) -> _Folder:
    with _listing[url]:
        if _known(url) is None and remote.is_allowed(url):
            objects = remote.objects_under(url)
            found: dict[str, _Folder] = {}
            for folder, names in folders_of(objects).items():
                found[f"{url}/{folder}".removesuffix("/")] = own = dict.fromkeys(names)
                for name in names:
                    if facts := objects.get(path := f"{folder}/{name}".removeprefix("/")):
                        own[name] = Stored(f"{url}/{path}", *facts)
            _folders.update(found)
            _listed_with.update(dict.fromkeys(found, len(objects)))
    return _known(url) or {}


def listed_with(folder: str) -> int:
    """How many objects the listing had that answers for it. 0 if this process has none."""
    return _listed_with.get(folder, 0)


@cache
def signature(url: str) -> int:
    """Of an object, or of a folder and the objects directly in it."""
    files = {url: file} if (file := find(url)) else names_in(url)
    return int(digest({name: file and file.version for name, file in files.items()}), 16)


def locate(url: str) -> Member | Lost:
    folder, _, name = url.rpartition("/")
    if not (file := names_in(folder).get(name)):
        return Lost.of(url, "", Rejected("missing", f"{url} does not exist"))
    seconds = file.size * _seconds_a_byte(folder, name.rpartition(".")[2])
    return Member.at(Place(file, "", 0, file.size, str(Seconds(seconds, is_guess=True))))


def _known(url: str) -> _Folder | None:
    """None unless it, or a folder above it, has been listed."""
    above = url
    while "/" in above:
        if above in _folders:
            return _folders.get(url, {})
        above = above.rpartition("/")[0]
    return None


@cache
def _seconds_a_byte(folder: str, suffix: str) -> float:
    """The first file of a kind speaks for the rest, so that planning need not fetch each."""
    files = (file for name, file in names_in(folder).items() if name.endswith(suffix))
    if not (first := next((file for file in files if file and file.size), None)):
        return 0.0
    return seconds_of(first.size, lambda count: first.read(0, count)).value / first.size
