"""What a look through an archive finds out about each member."""

import io
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from melmill.audio.containers.members import too_large
from melmill.audio.decoder import damaged
from melmill.audio.estimate import HEAD_BYTES, from_header
from melmill.audio.formats import is_audio_name
from melmill.audio.limits import MAX_MEMBER_BYTES, MAX_SECONDS, is_doubtful
from melmill.audio.location import Seconds
from melmill.audio.stated import stated
from melmill.errors import Rejected

Fault = tuple[Any, ...]
"""The arguments of a `Rejected`, or none."""
Read = Callable[[int], bytes | bytearray]
"""So many of a member's first bytes."""

LARGEST_MEASURED = 1 << 20
_LARGEST_LABEL = 1 << 16
_LABEL = re.compile(r"\.(txt|json|lab|cls)$", re.IGNORECASE)


class Found(NamedTuple):
    name: str
    """As the archive spells it."""
    offset: int = 0
    size: int = 0
    seconds: str = "0"
    packing: tuple[int, ...] = ()
    label: bytes | None = None
    """The content of a small text, which spares a second look."""
    fault: Fault = ()


def examined(container: str, name: str, offset: int, size: int, read: Read) -> Found:
    if size > MAX_MEMBER_BYTES:
        return Found(name, offset, size, fault=too_large(f"{container}/{name}", size).args)
    if _LABEL.search(name):
        label = bytes(read(size)) if size <= _LARGEST_LABEL else None
        if label and bytes(8) in label:  # which no encoding gives
            return lost(name, damaged(f"{container}/{name}", "zeros stand in place of its text"))
        return Found(name, offset, size, label=label)
    return Found(name, offset, size, str(seconds_of(size, read, is_audio_name(name))))


def seconds_of(size: int, read: Read, is_audio: bool = True) -> Seconds:
    head, is_read = bytes(read(min(size, HEAD_BYTES))), is_audio and size <= LARGEST_MEASURED
    if not (seconds := stated(head, size, (lambda: bytes(read(size))) if is_read else None)):
        value = from_header(head, size, (lambda: io.BytesIO(read(size))) if is_read else None)
        seconds = Seconds(value, is_guess=not (is_read or head.startswith((b"fLaC", b"RIFF"))))
    if is_doubtful(seconds.value, size) or seconds.value > MAX_SECONDS:
        return Seconds(from_header(b"", size, None), is_guess=True)
    return seconds


def lost(name: str, why: Rejected) -> Found:
    return Found(name, fault=why.args)


def tidy(name: str) -> str:
    """The path that unpacking would give it."""
    if name[:1] in "./" or "//" in name or "/./" in name:
        return "/".join(part for part in name.split("/") if part not in ("", "."))
    return name
