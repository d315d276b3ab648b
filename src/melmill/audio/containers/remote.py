"""Object storage, through fsspec. Whatever goes wrong there is the machine's fault: an OSError."""

import errno
import json
import os
import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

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


def import_libraries() -> bool:
    """Once, for all the processes that are forked next. Whether any URL is allowed."""
    roots, _ = _settings(os.environ.get(_VARIABLE))
    for root in roots:
        import fsspec

        with suppress(ImportError, ValueError):  # the first request will say so
            fsspec.get_filesystem_class(root.partition(":")[0])
    return bool(roots)


def ask(url: str) -> tuple[int, str] | None:
    """An object's size and version. None if there is no such object."""
    info: Json = _request(url, _info, missing={})
    return _facts(url, info) if info.get("type") == "file" else None


def objects_under(url: str) -> dict[str, tuple[int, str]]:
    """The size and version of each, by its path from `url` on."""

    def find(system: Any, path: str) -> Json:
        found = system.find(path, detail=True)
        return {name.removeprefix(f"{path}/"): info for name, info in found.items() if name != path}

    found: Json = _request(url, find, missing={})
    names = (name for name in found if name[-1:] not in "/")  # consoles mark folders by objects
    return {name: _facts(url, found[name]) for name in names}


def download(url: str, version: str, begin: int, end: int) -> bytes:
    def get(system: Any, path: str) -> tuple[bytes, str]:
        content, info = (_get_from_s3 if _is_s3(url) else _get)(system, path, begin, end)
        if (found := _version(info)) == version and len(content) != end - begin:
            raise ConnectionError(f"{len(content)} of {end - begin} bytes arrived")
        return content, found

    content, found = _request(url, get)
    if found != version:
        raise changed(url)
    return content


def changed(path: str) -> OSError:
    return OSError(errno.ESTALE, f"{path} has changed since the run began")


def _get(system: Any, path: str, begin: int, end: int) -> tuple[bytes, Json]:
    return system.cat_file(path, start=begin, end=end), _info(system, path)


def _get_from_s3(system: Any, path: str, begin: int, end: int) -> tuple[bytes, Json]:
    """The answer has the version too, which saves a request."""
    from fsspec.asyn import sync

    bucket, _, key = path.partition("/")
    asked = {"Bucket": bucket, "Key": key, "Range": f"bytes={begin}-{end - 1}"}

    async def get() -> tuple[bytes, Json]:
        answer = await system._call_s3("get_object", **asked, **system.req_kw)
        try:
            return await answer["Body"].read(), answer
        finally:
            answer["Body"].close()

    return sync(system.loop, get)


def _info(system: Any, path: str) -> Json:
    return system.info(path)


def _facts(url: str, info: Json) -> tuple[int, str]:
    if info.get("size") is None or not any(map(info.get, _VERSIONS)):
        raise ConfigError(f"The server of {url} tells no size or no version. Download the corpus.")
    return info["size"], _version(info)


def _version(info: Json) -> str:
    return digest(str(next(filter(None, map(info.get, _VERSIONS)), "")).strip('"'))


def _request(url: str, call: Callable[[Any, str], Result], missing: Result | None = None) -> Result:
    if not is_allowed(url):
        raise ConfigError(f"{url} lies outside what the config names. Name its folder in `root`.")
    system = _file_system(url.partition(":")[0], os.environ[_VARIABLE])
    for pause in (*_PAUSES, 0):
        try:
            return call(system, system._strip_protocol(url))
        except Exception as error:  # each storage has its own kinds
            if isinstance(error, FileNotFoundError) and missing is not None:
                return missing
            said = _without_secrets(f"{type(error).__name__}: {error}")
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


@cache
def _file_system(protocol: str, settings: str) -> Any:
    import fsspec

    options: Json = {"use_listings_cache": False} | _settings(settings)[1]
    if _is_s3(f"{protocol}:"):
        connections = {"max_pool_connections": 4 * REQUESTS_AT_ONCE}
        options["config_kwargs"] = connections | options.get("config_kwargs", {})
    try:
        return fsspec.filesystem(protocol, **options)
    except (ImportError, ValueError, TypeError) as error:
        cure = "Run `pip install 'melmill[s3]'`." if _is_s3(f"{protocol}:") else "Put that right."
        raise ConfigError(f"fsspec cannot open {protocol}:// ({error}). {cure}") from None
