"""Applies a split's own settings to what its reader found: channel, windows, filters, speeds."""

import math
from collections import defaultdict
from collections.abc import Container, Iterator
from itertools import chain
from typing import NamedTuple

from melmill.audio.estimate import estimate, header_seconds
from melmill.audio.records import Utterance, with_speed
from melmill.audio.stated import measure
from melmill.audio.timeline import MAX_OVERSHOOT, transformed_seconds
from melmill.base import Json, map_requests
from melmill.config import Source
from melmill.corpus import one_per_supervision
from melmill.errors import CorpusError, Rejected

_TYPICAL_SECONDS = 15.0
"""Stands in for the length of a command's output where nothing hints at it."""
_CROP_SLACK = 0.5
"""Seconds. A declared duration this near to the real one has been rounded, not chosen."""
_LEAST_OVERLAP = 0.01
"""Of a window and a supervision, as a share of the shorter. With less, Lhotse drops it."""
MAX_WINDOWS = 1_000_000


class Pieces(NamedTuple):
    """What comes of the utterances that are listed, as columns."""

    origins: list[int]
    """Which of those each is cut from."""
    utterances: list[Utterance]
    seconds: list[float]
    dropped: list[tuple[int, float, str]]
    """Of those that a filter drops instead: the origin, the seconds and the filter."""


def within_recordings(listed: list[Utterance]) -> list[Utterance]:
    """See `Utterance.crop`. One look at a recording serves all its spans."""
    spans = defaultdict(list)
    for at, u in enumerate(listed):
        if u.crop and u.duration:
            spans[u.audio.text].append((u.duration, at))

    def generous(own: list[tuple[float, int]]) -> list[tuple[float, int]]:
        whole = Utterance("", listed[own[0][1]].audio)
        needed = max(listed[at].start + duration for duration, at in own) - MAX_OVERSHOOT
        if _estimated_seconds(whole) >= needed or not (real := _exact_seconds(whole)):
            return []
        return [
            (duration, at)
            for duration, at in own
            if listed[at].start < real <= duration
            and listed[at].start + duration > real + MAX_OVERSHOOT
        ]

    fitted = list(listed)
    for duration, at in chain(*map_requests(generous, list(spans.values()))):
        end = listed[at].start + duration
        fitted[at] = listed[at]._replace(duration=None, declared=end, crop=False)
    return fitted


def cut_up(listed: list[Utterance], source: Source, excluded: Container[str]) -> Pieces:
    if excluded or source.per_supervision or source.speeds != [1] or _needs_length(source):
        return _in_pieces(listed, source, excluded)
    wholes = [
        Utterance(u.id, u.audio, source.channel, *u[3:]) if u.channel is None else u
        for u in map_requests(_cropped, listed)
    ]
    seconds = list(map(float, map_requests(_estimated_seconds, wholes)))
    return Pieces(list(range(len(wholes))), wholes, seconds, [])


def _in_pieces(listed: list[Utterance], source: Source, excluded: Container[str]) -> Pieces:
    found = Pieces([], [], [], [])
    for at, own in enumerate(map_requests(lambda u: list(_pieces(u, source, excluded)), listed)):
        for utterance, seconds, reason in own:
            if reason:
                found.dropped.append((at, seconds, reason))
            else:
                found.origins.append(at)
                found.utterances.append(utterance)
                found.seconds.append(seconds)
    return found


def _pieces(
    listed: Utterance, source: Source, excluded: Container[str]
) -> Iterator[tuple[Utterance, float, str | None]]:
    """An id that is excluded takes along all that is cut from it."""
    listed = _cropped(listed)
    if source.per_supervision and not listed.supervisions:
        unused = _estimated_seconds(listed)
        yield from ((listed, unused / speed, "no_supervision") for speed in source.speeds)
        return
    for whole in one_per_supervision(listed) if source.per_supervision else [listed]:
        if whole.channel is None:
            whole = whole._replace(channel=source.channel)
        is_wanted = listed.id not in excluded and whole.id not in excluded
        exact = _exact_seconds(whole) if is_wanted and _needs_length(source) else None
        pieces = [(whole, exact)]
        if source.window and exact:
            pieces = [(window, window.duration) for window in _windows(whole, exact, source.window)]
        for piece, seconds in pieces:
            dropped = None if seconds is None else _filter(seconds, source)
            seconds = _estimated_seconds(piece) if seconds is None else seconds
            for speed in source.speeds:
                copy = _at_speed(piece, speed)
                stays = is_wanted and piece.id not in excluded and copy.id not in excluded
                yield copy, seconds / speed, dropped if stays else "exclude"


def _cropped(utterance: Utterance) -> Utterance:
    """See `Utterance.crop`. The quick estimate spares most files the probe."""
    declared = utterance.declared
    if not (utterance.crop and declared and utterance.duration is None):
        return utterance
    if (seconds := header_seconds(utterance.audio)) and abs(seconds - declared) <= _CROP_SLACK:
        return utterance
    if (_exact_seconds(utterance) or 0) <= declared + _CROP_SLACK:
        return utterance
    return utterance._replace(duration=declared, declared=None, crop=False)


def _needs_length(source: Source) -> bool:
    return bool(source.window or source.min_duration or source.max_duration)


def _exact_seconds(utterance: Utterance) -> float | None:
    """None for audio that cannot be read, which stays in to be rejected with its reason."""
    if utterance.duration is not None:
        return utterance.duration
    try:
        whole = measure(utterance.audio).value
    except Rejected:
        return None
    seconds = transformed_seconds(whole, utterance) - utterance.start
    return seconds if seconds > 0 else None


def _estimated_seconds(utterance: Utterance) -> float:
    if utterance.duration is not None:
        return max(0.0, utterance.duration)
    seconds = utterance.declared
    if not seconds:
        seconds = estimate(utterance.audio)
        seconds = seconds or (_TYPICAL_SECONDS if utterance.audio.is_streamed else 0.0)
    return max(0.0, seconds - utterance.start)


def _filter(seconds: float, source: Source) -> str | None:
    if source.min_duration and seconds < source.min_duration:
        return "min_duration"
    if source.max_duration and seconds > source.max_duration:
        return "max_duration"
    return None


def _windows(whole: Utterance, seconds: float, window: float) -> Iterator[Utterance]:
    """As Lhotse's cut_into_windows: the last one is shorter, and supervisions may overhang."""
    count = max(1, math.ceil(round(seconds / window, 8)))
    if count > MAX_WINDOWS:
        raise CorpusError(
            f"'{whole.id}' lasts {seconds:g} s, which gives {count:,} windows of {window:g} s. "
            f"The limit is {MAX_WINDOWS:,}. Lengthen `window`, or correct the utterance's times."
        )
    for number in range(count):
        offset = number * window
        duration = round(min(window, seconds - offset), 8)
        overlapping = (_within(s, whole, seconds, offset, duration) for s in whole.supervisions)
        yield whole._replace(
            id=f"{whole.id}-{number}",
            recording_id=whole.recording_id or whole.id,
            start=round(whole.start + offset, 8),
            duration=duration,
            supervisions=[supervision for supervision in overlapping if supervision is not None],
        )


def _within(
    supervision: Json, whole: Utterance, seconds: float, offset: float, duration: float
) -> Json | None:
    if not any(supervision.values()):
        return None  # mixed into speech, noise would bring this empty transcript along
    if not (supervision.get("text") or supervision.keys() & {"start", "duration", "id"}):
        return supervision  # it only names the speaker, which holds for any window
    start = supervision.get("start", 0)
    length = supervision.get("duration", seconds - start)
    overlap = min(start + length, offset + duration) - max(start, offset)
    if overlap <= _LEAST_OVERLAP * min(length, duration):
        return None
    return {"id": whole.id} | supervision | {"start": round(start - offset, 8), "duration": length}


def _at_speed(utterance: Utterance, speed: float) -> Utterance:
    if speed == 1:
        return utterance
    return utterance._replace(id=with_speed(utterance.id, speed) or "", speed=speed)
