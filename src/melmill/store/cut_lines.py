"""The lines of a manifest, from a template. `cuts.cut` says what they have to be."""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from json.encoder import encode_basestring_ascii as quoted
from typing import Any

from numpy.typing import NDArray

from melmill.audio import Timeline, Utterance, lengths
from melmill.audio.records import with_speed
from melmill.audio.timeline import at_speed
from melmill.base import Json
from melmill.base.lines import encode_each
from melmill.features.types import FeatureType
from melmill.store.cuts import supervision, transform

_ENCODER = json.JSONEncoder(check_circular=False)


def cut_lines(
    utterances: Sequence[Utterance],
    audio: NDArray[Any],
    frames: NDArray[Any],
    keys: Sequence[str],
    options: FeatureType,
    stored: Json,
) -> Iterator[str]:
    """With a row of an index's `audio` for each. `stored` is what their `features` share."""
    rate, hop = options.sample_rate, options.hop
    is_whole = lengths.frame_count(audio["samples"], options.window, hop, False) == frames
    samples = is_whole * audio["samples"] + ~is_whole * frames * hop
    features = _ENCODER.encode(stored)[:-1]
    framing = f'"frame_shift": {hop / rate}, "sampling_rate": {rate}'
    sources = audio[["source_rate", "source_channels", "source_samples", "portable"]].tolist()
    conversions: dict[object, tuple[Timeline, str]] = {}

    heads, supervisions, tails = [], [], []
    for u, count, length, key, source in zip(
        utterances, frames.tolist(), samples.tolist(), keys, sources, strict=True
    ):
        source_rate, channels, source_samples, is_portable = source
        speed, index, duration = u.speed, u.channel or 0, length / rate
        if u.duration is not None:
            given = at_speed(u.duration, speed, rate)
            if given and lengths.to_samples(given, rate) == length:
                duration = given
        stated = repr(duration)  # which is slow, so it serves the recording too where it can
        channel = index if u.channel_id is None else u.channel_id
        recording_id = with_speed(u.recording_id, speed) or u.id
        span = f'"start": {at_speed(u.start, speed, rate)}, "duration": {stated}'
        name, recording, custom = quoted(recording_id), "", ""

        if is_portable and channel >= index:
            kind = source_rate, speed, repr(u.transforms) if u.transforms else None
            timeline, transforms = conversions.get(kind) or conversions.setdefault(
                kind, _conversion(u, source_rate, rate)
            )
            total = timeline.recording_length(source_samples)
            numbers = _from(channel - index, channels)
            recording = (
                f', "recording": {{"id": {name}, "sources": [{{"type": "{u.audio.lhotse_type}", '
                f'"channels": {numbers}, "source": {quoted(u.audio.lhotse_source())}}}], '
                f'"sampling_rate": {rate}, "num_samples": {total}, '
                f'"duration": {stated if total / rate == duration else total / rate}, '
                f'"channel_ids": {numbers}{transforms}}}'
            )
        if u.custom:
            custom = f', "custom": {_ENCODER.encode(u.custom)}'
        labels = []
        for fields in u.supervisions:
            if speed == 1 and "duration" not in fields and not (start := fields.get("start", 0)):
                own = fields.get("id") or u.id
                fields = {**fields, "id": own, "start": start, "duration": round(duration, 8)}
            else:
                fields = supervision(fields, u, duration, rate)
            fields["recording_id"], fields["channel"] = recording_id, channel
            labels.append(fields)
        heads.append(f'{{"id": {quoted(u.id)}, {span}, "channel": {channel}, "supervisions": ')
        supervisions.append(labels)
        tails.append(
            f', "features": {features}, "storage_key": {quoted(key)}, "num_frames": {count}, '
            f'{framing}, {span}, "recording_id": {name}, "channels": {channel}}}'
            f'{recording}{custom}, "type": "MonoCut"}}\n'
        )
    return map("".join, zip(heads, encode_each(_ENCODER, supervisions), tails, strict=True))


def _conversion(utterance: Utterance, source_rate: int, rate: int) -> tuple[Timeline, str]:
    timeline = Timeline(utterance, source_rate, rate)
    steps = [transform(*step) for step in timeline.transforms]
    return timeline, f', "transforms": {_ENCODER.encode(steps)}' if steps else ""


@cache
def _from(first: int, count: int) -> str:
    return str(list(range(first, first + count)))
