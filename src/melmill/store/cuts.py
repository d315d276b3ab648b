"""Lhotse's MonoCut for a stored utterance, built as plain JSON. `cut_lines` writes the same."""

from melmill.audio import AudioInfo, lengths
from melmill.audio.records import Utterance, with_speed
from melmill.audio.timeline import MAX_OVERSHOOT, Timeline, at_speed
from melmill.base import Json
from melmill.features.types import FeatureType

_LHOTSE_TOLERANCE = 0.002
"""Seconds by which Lhotse's datasets let a supervision outlast its cut."""


def cut(
    utterance: Utterance, info: AudioInfo, samples: int, options: FeatureType, stored: Json
) -> Json:
    """`stored` has the `type`, `num_frames`, `num_features` and `storage_*` of its features."""
    rate, hop = options.sample_rate, options.hop
    if lengths.frame_count(samples, options.window, hop, False) != stored["num_frames"]:
        samples = stored["num_frames"] * hop  # Lhotse cannot describe snipped edges otherwise
    timeline = Timeline(utterance, info.rate, rate)
    recording_id = with_speed(utterance.recording_id, utterance.speed)
    index = utterance.channel or 0
    channel = index if utterance.channel_id is None else utterance.channel_id
    span = {"start": timeline.start, "duration": samples / rate}
    if timeline.duration and lengths.to_samples(timeline.duration, rate) == samples:
        span["duration"] = timeline.duration  # unrounded, it picks the same samples of the file
    place = {"recording_id": recording_id or utterance.id, "channel": channel}

    result = {"id": utterance.id, **span, "channel": channel}
    result["supervisions"] = [
        supervision(given, utterance, span["duration"], rate) | place
        for given in utterance.supervisions
    ]
    result["features"] = stored | {
        "frame_shift": hop / rate,
        "sampling_rate": rate,
        **span,
        "recording_id": place["recording_id"],
        "channels": channel,
    }
    if info.lhotse_can_load and channel >= index:
        channels = list(range(channel - index, channel - index + info.channels))
        recording = _recording(utterance, info, timeline, channels)
        result["recording"] = {"id": place["recording_id"]} | recording
    if utterance.custom:
        result["custom"] = utterance.custom
    result["type"] = "MonoCut"
    return result


def supervision(given: Json, utterance: Utterance, cut_duration: float, rate: int) -> Json:
    speed = utterance.speed
    start, duration = at_speed(given.get("start", 0), speed, rate), given.get("duration")
    if duration is not None:
        duration = at_speed(duration, speed, rate)
    excess = 0 if duration is None else round(start + duration - cut_duration, 8)
    if duration is None or (excess > 0 and not _was_meant_to_overhang(given, utterance, excess)):
        start = min(start, cut_duration - 1 / rate)
        duration = round(cut_duration - start, 8)
    name = with_speed(given.get("id"), speed) or utterance.id
    result = given | {"id": name, "start": start, "duration": duration}
    if speed != 1 and given.get("alignment"):
        result["alignment"] = {
            kind: [_aligned_at_speed(item, speed, rate) for item in items]
            for kind, items in given["alignment"].items()
        }
    return result


def _was_meant_to_overhang(given: Json, utterance: Utterance, excess: float) -> bool:
    """As in a window. Otherwise the excess comes of rounding, clamping or snipping."""
    if utterance.duration is None:
        return excess > 2 * MAX_OVERSHOOT
    return given.get("start", 0) + given["duration"] > utterance.duration + _LHOTSE_TOLERANCE


def _aligned_at_speed(item: list[float] | Json, speed: float, rate: int) -> list[float] | Json:
    if isinstance(item, dict):
        return item | {key: at_speed(item[key], speed, rate) for key in ("start", "duration")}
    symbol, start, duration, *score = item
    return [symbol, at_speed(start, speed, rate), at_speed(duration, speed, rate), *score]


def _recording(
    utterance: Utterance, info: AudioInfo, timeline: Timeline, channels: list[int]
) -> Json:
    samples = timeline.recording_length(info.samples)
    kind, source = utterance.audio.lhotse_type, utterance.audio.lhotse_source()
    recording = {
        "sources": [{"type": kind, "channels": channels, "source": source}],
        "sampling_rate": timeline.rate,
        "num_samples": samples,
        "duration": samples / timeline.rate,
        "channel_ids": channels,
    }
    if timeline.transforms:
        recording["transforms"] = [transform(*step) for step in timeline.transforms]
    return recording


def transform(kind: str, value: float, rate_before: int) -> Json:
    if kind == "resample":
        rates = {"source_sampling_rate": rate_before, "target_sampling_rate": int(value)}
        return {"name": "Resample", "kwargs": rates}
    return {"name": kind.capitalize(), "kwargs": {"factor": value}}
