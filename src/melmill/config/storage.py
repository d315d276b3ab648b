"""Corpora at URLs: which ones the config lets melmill ask for, and how."""

import re
from typing import Any

from melmill.audio.containers import remote
from melmill.config.settings import Settings
from melmill.errors import require

_KEYS_ELSEWHERE = "Keys belong in the environment, since the config is saved with the output."
_HOST = re.compile(r"[^:]+://[^/]+")


def checked_url(url: str) -> str:
    """No message repeats it, for it may hold a secret."""
    from melmill.corpus.containers.patterns import is_pattern

    host = _HOST.match(url)
    require(
        not re.search(r"^[^/]+//[^/]*:[^/]*@|\?.*=", url),
        f"A URL in `corpus` holds a password or a query. {_KEYS_ELSEWHERE}",
    )
    require(
        bool(host and not is_pattern(host[0]) and "::" not in url),
        "A URL in `corpus` must name one protocol and one bucket or host, as in s3://bucket/path.",
    )
    return url.rstrip("/")


def check_options(options: Any) -> None:
    for name, value in options.items() if isinstance(options, dict) else ():
        is_secret = remote.SECRET.search(name) or re.search(r"://[^/]*@", str(value))
        require(not is_secret, f"Remove '{name}' from storage_options. {_KEYS_ELSEWHERE}")
        check_options(value)


def open_storage(settings: Settings) -> None:
    """Before anything reads the corpus."""
    sources = settings.corpus.values()
    roots = {source.root for source in sources if source.root and remote.is_url(source.root)}
    for url in (path for source in sources for path in source.paths if remote.is_url(path)):
        roots |= _folders_of(url)
    remote.allow(roots, settings.storage_options)


def _folders_of(url: str) -> set[str]:
    """Itself, unless it is a pattern, is named like a file or leads into an archive."""
    from melmill.corpus.containers import files, patterns  # which most jobs can do without

    if patterns.is_pattern(url):
        return patterns.fixed_folders(url)
    return {re.sub(rf"(?i)(?<!/)(?<!:)/[^/]*({files.ARCHIVE}/.*|\.[^/]*)$", "", url)}
