"""Times, channels and names, as manifests spell them."""

import math
import re
from typing import Any

from melmill.audio.limits import MAX_CHANNELS, MAX_HOURS, MAX_SECONDS
from melmill.corpus.reading import Malformed

_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]\d(?:[.,]\d+)?)")
_THOUSANDS_OR_DECIMAL = re.compile(r"[1-9]\d{0,2},\d{3}")
_GROUPED = re.compile(r"\d{1,3}(?:([.,' \xa0\u202f])\d{3})+(?!\1)[.,]\d+")


def number(value: Any, name: str, decimal_comma: bool = False) -> float:
    """A finite number that is not negative. `decimal_comma` settles what 1,234 means."""
    try:
        parsed = float(value)
    except (TypeError, ValueError, OverflowError):
        parsed = _spelled(value.strip(), name, decimal_comma) if type(value) is str else math.nan
    if not 0 <= parsed < math.inf or type(value) is bool:
        raise Malformed(f"{name} is {value!r}; it must be a number, 0 or more, such as 1.25")
    return parsed


def seconds(value: Any, name: str) -> float:
    if (parsed := number(value, name)) > MAX_SECONDS:
        raise Malformed(
            f"{name} is {parsed:.10g} s, beyond the limit of {MAX_HOURS} hours; correct it, "
            "and give times in seconds, not in samples or milliseconds, or set `time_unit` for "
            "a table or JSON objects"
        )
    return parsed


def positive(value: Any, name: str) -> float:
    if not (parsed := number(value, name, decimal_comma=True)):
        raise Malformed(f"{name} is 0; it must be greater")
    return parsed


def channel_index(value: Any) -> int:
    if value in ("A", "B"):  # the sides of a telephone call
        return "AB".index(value)
    if not str(value).removesuffix(".0").isdecimal() or float(str(value)) >= MAX_CHANNELS:
        raise Malformed(
            f"the channel is {value!r}; it must be a whole number, counted from 0 "
            f"and below {MAX_CHANNELS}"
        )
    return int(float(value))


def span_length(start: float, end: float) -> float:
    if end < start:
        raise Malformed(f"it ends at {end:g} s, before its start at {start:g} s; correct the times")
    return round(end - start, 9)


def label(value: Any, name: str) -> str:
    """Text, which JSON may have stored as a number."""
    if type(value) is str:
        return value
    if type(value) is int:
        return str(value)
    raise Malformed(f"{name} is {value!r}; it must be text, in quotes")


def _spelled(text: str, name: str, decimal_comma: bool) -> float:
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, seconds = clock.groups("0")
        return round(3600 * int(hours) + 60 * int(minutes) + float(seconds.replace(",", ".")), 9)
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    elif not decimal_comma and _THOUSANDS_OR_DECIMAL.fullmatch(text):
        raise Malformed(
            f"{name} is {text!r}, which could mean {text.replace(',', '.')} or "
            f"{text.replace(',', '')}; write it with a decimal point and no separators"
        )
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan
