"""Errors that users can act on. A message names the file or utterance, the cause and the cure."""

from difflib import get_close_matches
from typing import Literal

Reason = Literal[
    "missing",
    "unreadable",
    "empty",
    "truncated",
    "non_finite",
    "command_failed",
    "no_such_channel",
    "beyond_limits",
    "out_of_bounds",
    "too_short",
]


class MelmillError(Exception):
    """Bad options, bad input or a damaged output. A run shows it without a traceback.

    >>> try: melmill.Fbank(dither="no")
    ... except melmill.MelmillError as error: print(error)
    dither must be a finite number, not 'no'.
    """


class ConfigError(MelmillError, ValueError):
    """An option that cannot be honoured."""


class ArgumentError(ConfigError, TypeError, RuntimeError):
    """An argument of the wrong type. It is also what Python, NumPy or torch would raise."""


class NotFoundError(MelmillError, KeyError, IndexError):
    """An id or a position that a split does not have."""


class CorpusError(MelmillError):
    """A corpus whose listing cannot be read as it stands."""


class Rejected(MelmillError):
    """Audio that yields no features. Its utterance is listed in rejected.tsv; the run goes on."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


def require(condition: bool, message: str) -> None:
    if not condition:
        raise ConfigError(message)


def unknown_key(key: str, known: list[str], where: str) -> ConfigError:
    close = get_close_matches(str(key), known, n=1)
    cure = f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(known)}."
    return ConfigError(f"Unknown key '{key}' in {where}. {cure}")
