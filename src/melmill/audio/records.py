"""What a corpus says about one utterance, whatever format it came in."""

from collections.abc import Sequence
from typing import NamedTuple

from melmill.audio.location import Location
from melmill.base import Json

Transform = tuple[str, float]
"""("speed", factor), ("volume", factor) or ("resample", rate), with Lhotse's meaning."""


class Utterance(NamedTuple):
    """A span of one channel of one recording."""

    id: str
    audio: Location
    channel: int | None = None
    """Counted within the file. None stands for the configured channel."""
    start: float = 0.0
    """In seconds, after `transforms`, as `duration` is."""
    duration: float | None = None
    """None runs to the end of the recording, however long that turns out to be."""
    declared: float | None = None
    """The whole recording's duration according to the corpus: a hint, never a bound."""
    transforms: Sequence[Transform] = ()
    speed: float = 1.0
    """melmill's own speed perturbation, which follows `transforms` and resampling."""
    warp: float | None = None
    """A VTLN factor that overrides the configured one."""
    speaker: str | None = None
    recording_id: str | None = None
    """None: the same as `id`."""
    channel_id: int | None = None
    """The channel's name in a Lhotse manifest, where that differs from `channel`."""
    supervisions: Sequence[Json] = ()
    """Lhotse supervisions, timed from `start`. Publishing fills in `recording_id` and `channel`,
    and what is absent of `id` (the utterance's), `start` (0) and `duration` (to the end)."""
    custom: Json | None = None
    """The cut's custom fields."""
    crop: bool = False
    """NeMo's meaning of a duration: if the recording outlasts `declared` by more than a rounding
    or a codec could explain, the utterance ends at `declared`. A `duration` as long as the whole
    recording, or longer, stands for all that is left of it."""


def with_speed(name: str | None, speed: float) -> str | None:
    """An id as Lhotse marks it after speed perturbation."""
    return name if name is None or speed == 1 else f"{name}_sp{speed}"
