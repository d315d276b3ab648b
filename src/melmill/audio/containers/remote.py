"""Object storage, through fsspec. Whatever goes wrong there is the machine's fault: an OSError."""

import errno
import json
import os
import re
import threading
import time
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any, TypeVar

from melmill.audio.containers import s3
from melmill.base import Json, digest
from melmill.errors import ConfigError

Result = TypeVar("Result")

SECRET = re.compile(r"key|secret|token|passw|credential|auth|connection_string|headers", re.I)
"""What the names of such options and variables hold."""
REQUESTS_AT_ONCE = 32

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+]+):/+")  # pathlib leaves one slash of the two
_VARIABLE = "MELMILL_STORAGE"
_PAUSES = (0.2, 0.5, 1.5, 4.0)
_VERSIONS = ("ETag", "etag", "generation", "mtime", "last_modified", "created")

_connecting = threading.Lock()


def is_url(path: str) -> bool:
    return path[:1] != "/" and bool(_URL.match(path))


def as_url(path: str) -> str:
    return _URL.sub(r"\1://", path, count=1) if is_url(path) else path


def allow(roots: Iterable[str], options: Json) -> None:
    """No URL is asked for but those under `roots`, by this process or any that it starts."""
    os.environ[_VARIABLE] = json.dumps([sorted(roots), options])


def is_allowed(url: str) -> bool:
    roots, _ = _settings(os.environ.get(_VARIABLE))
    is_plain = "::" not in url and not {"..", "%2e%2e"} & set(url.lower().split("/"))
    return is_plain and f"{url}/".startswith(tuple(f"{root}/" for root in roots))


def connect() -> None:
    """Spares the first download the start of its client."""
    for root in _settings(os.environ.get(_VARIABLE))[0]:
        _client(root, _downloader)


def ask(url: str) -> tuple[int, str] | None:
    """An object's size and version. None if there is no such object."""
    system = _client(url, _file_system)
    info: Json = _retried(url, lambda: system.info(system._strip_protocol(url)), missing={})
    return _facts(url, info) if info.get("type") == "file" else None


def objects_under(url: str) -> dict[str, tuple[int, str]]:
    """The size and version of each, by its path from `url` on."""
    path = (system := _client(url, _file_system))._strip_protocol(url)
    found: Json = _retried(url, lambda: system.find(path, detail=True), missing={})
    names = (name for name in found if name != path and name[-1:] not in "/")  # a folder's mark
    return {name.removeprefix(f"{path}/"): _facts(url, found[name]) for name in names}


def download(url: str, version: str, begin: int, end: int) -> bytes:
    client = _client(url, _downloader)

    def get() -> tuple[bytes, str]:
        content, info = client(url, begin, end)
        if (found := _version(info)) == version and len(content) != end - begin:
            raise ConnectionError(f"{len(content)} of {end - begin} bytes arrived")
        return content, found

    content, found = _retried(url, get)
    if found != version:
        raise changed(url)
    return content


def changed(path: str) -> OSError:
    return OSError(errno.ESTALE, f"{path} has changed since the run began")


def _facts(url: str, info: Json) -> tuple[int, str]:
    if info.get("size") is None or not any(map(info.get, _VERSIONS)):
        raise ConfigError(f"The server of {url} tells no size or no version. Download the corpus.")
    return info["size"], _version(info)


def _version(info: Json) -> str:
    return digest(str(next(filter(None, map(info.get, _VERSIONS)), "")).strip('"'))


def _retried(url: str, request: Callable[[], Result], missing: Result | None = None) -> Result:
    for pause in (*_PAUSES, 0):
        try:
            return request()
        except Exception as error:  # each storage has its own kinds
            if isinstance(error, FileNotFoundError) and missing is not None:
                return missing
            said = _without_secrets(f"{type(error).__name__}: {s3.code_of(error) or error}")
            time.sleep(pause)
    raise OSError(errno.EREMOTEIO, f"{url} could not be read in {len(_PAUSES) + 1} tries ({said})")


def _without_secrets(message: str) -> str:
    """A server may repeat the key that it refuses."""
    for name, value in os.environ.items():
        if SECRET.search(name) and len(value) > 5:
            message = message.replace(value, f"${name}")
    return message


def _is_s3(url: str) -> bool:
    return url.startswith(("s3:", "s3a:"))


@cache
def _settings(text: str | None) -> tuple[list[str], Json]:
    return json.loads(text) if text else ([], {})


def _client(url: str, make: Callable[[str, Json], Any]) -> Any:
    """Every request begins here."""
    if not is_allowed(url):
        raise ConfigError(f"{url} lies outside what the config names. Name its folder in `root`.")
    with _connecting:
        return _made(make, url.partition(":")[0], os.environ[_VARIABLE], os.getpid())


@cache
def _made(make: Callable[[str, Json], Any], protocol: str, settings: str, process: int) -> Any:
    """A fork must not use its parent's connections."""
    options: Json = {"use_listings_cache": False} | _settings(settings)[1]
    try:
        if _is_s3(f"{protocol}:"):
            options = s3.completed(options, 4 * REQUESTS_AT_ONCE)
        return make(protocol, options)
    except Exception as error:  # each storage has its own kinds
        is_absent = isinstance(error, ImportError) and _is_s3(f"{protocol}:")
        cure = "Run `pip install 'melmill[s3]'`." if is_absent else "Put that right."
        cause = _without_secrets(str(error))
        raise ConfigError(f"{protocol}:// cannot be opened ({cause}). {cure}") from None


def _file_system(protocol: str, options: Json) -> Any:
    import fsspec

    return fsspec.filesystem(protocol, **options)


def _downloader(protocol: str, options: Json) -> Callable[[str, int, int], tuple[bytes, Json]]:
    if _is_s3(f"{protocol}:"):
        return s3.Downloader(options).get
    return partial(_get, _file_system(protocol, options))


def _get(system: Any, url: str, begin: int, end: int) -> tuple[bytes, Json]:
    path = system._strip_protocol(url)
    return system.cat_file(path, start=begin, end=end), system.info(path)
