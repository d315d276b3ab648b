"""Recomputes a stored utterance with the float64 reference."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from melmill.audio import Timeline, Utterance
from melmill.audio.mp3 import PEAK_LIMIT, RMS_LIMIT
from melmill.config import Settings
from melmill.features.backends import reference
from melmill.features.backends.reference import tolerance
from melmill.features.backends.reference.audio import as_samples
from melmill.features.dither import dither_key
from melmill.features.filters import Floats
from melmill.features.recordings import open_recording
from melmill.features.types import FeatureType
from melmill.store.rows import Rows, chunks

MOST_FRAMES = 4000
"""Of a longer utterance, only the start is recomputed."""

_MOST_VALUES = 1 << 23  # in all frames together, which long windows reach first
_GUARD_SECONDS = 0.5  # read beyond that, so that the cut does not reach the frames
_FAR_SECONDS = 60


class Agreement(NamedTuple):
    error: float
    """The largest difference."""
    share: float
    """The largest difference as a share of its allowance. Above 1 fails."""


class Sample(NamedTuple):
    """What an utterance's features are recomputed from."""

    utterance: Utterance
    audio: Floats
    rate: int
    decoding: Agreement = Agreement(0, 0)
    """Between that audio and the library's."""


def worst(agreements: Iterable[Agreement]) -> Agreement:
    errors, shares = zip(Agreement(0, 0), *agreements, strict=True)
    return Agreement(max(errors), max(shares))


def samples_needed(timeline: Timeline, options: FeatureType) -> int:
    """Of the source, from the utterance's start, for the frames that are recomputed."""
    ratio = math.prod(source / target for source, target in timeline.steps)
    return math.ceil(_head(options) * ratio)


def is_deep(timeline: Timeline) -> bool:
    """Whether a reader that has no exact seek would have to decode minutes of audio first."""
    return timeline.first > _FAR_SECONDS * timeline.source_rate


def _most_frames(options: FeatureType) -> int:
    return min(MOST_FRAMES, _MOST_VALUES // options.fft_size // options.stack_shift)


def _head(options: FeatureType) -> int:
    guard = round(_GUARD_SECONDS * options.sample_rate)
    return (_most_frames(options) + options.stack_frames - 1) * options.hop + options.window + guard


def read_sample(utterance: Utterance, options: FeatureType) -> Sample:
    """At the utterance's volume. Raises Rejected if the audio can no longer be read."""
    with open_recording(utterance.audio) as recording:
        timeline = Timeline(utterance, recording.rate, options.sample_rate)
        enough, first = samples_needed(timeline, options), timeline.first
        count = enough if timeline.count is None else min(timeline.count, enough)
        samples = recording.read(utterance.channel or 0, first, first + count)
    if timeline.gain != 1:
        samples = (as_samples(samples) * timeline.gain).astype(np.float32)
    return Sample(utterance, samples, recording.rate)


def held_to_library(ours: Sample, options: FeatureType) -> Sample:
    """No two MP3 decoders round alike. So features answer to our samples, and those to theirs."""
    if is_deep(timeline := Timeline(ours.utterance, ours.rate, options.sample_rate)):
        return ours
    theirs = read_sample(ours.utterance, options)
    return ours._replace(decoding=_check_decoding(ours.audio, theirs.audio, timeline.gain))


def _check_decoding(ours: Floats, theirs: Floats, gain: float) -> Agreement:
    if ours.shape != theirs.shape:
        return Agreement(math.inf, math.inf)
    gaps = np.abs(as_samples(ours) - as_samples(theirs)) / (abs(gain) or 1)
    peak, rms = float(gaps.max()), math.sqrt(np.mean(gaps**2))
    return Agreement(peak, max(peak / PEAK_LIMIT, rms / RMS_LIMIT))


def check_raw(sample: Sample, stored: Rows, settings: Settings) -> Agreement:
    (utterance, samples, rate, decoding), options = sample, settings.features
    if not decoding.share <= 1:
        return decoding
    timeline, original = Timeline(utterance, rate, options.sample_rate), as_samples(samples)
    most, enough = _most_frames(options), samples_needed(timeline, options)
    length = timeline.length(len(samples))[0] if len(samples) < enough else _head(options)
    audio = original
    for step, size in zip(timeline.steps, timeline.step_lengths(len(audio), length), strict=True):
        audio = reference.resample(audio, *step, size)
    key = dither_key(options.seed, utterance.id)
    is_fitted = options.normalize_utterance and len(samples) >= enough
    described = options.unnormalized if is_fitted else options
    expected, allowance = tolerance.features_with_allowance(
        audio, described, key, utterance.warp, original if timeline.steps else None
    )
    found = stored[:most]
    if len(stored) > most:
        expected, allowance = expected[:most], allowance[:most]
        if options.needs_maximum:
            maximum = max(chunk.max() for chunk in chunks(stored))
            expected = np.maximum(expected, options.floor(float(maximum)))
            allowance = allowance + _rounding(maximum, settings)
    if is_fitted:
        expected, allowance = tolerance.scaled_to_fit(
            expected, allowance, found, len(stored), options
        )
        allowance = allowance + 2 * _rounding(np.abs(expected).max(axis=0), settings)
    return _compare(found, expected, allowance, settings)


def check_normalized(
    raw: Rows, stored: Rows, settings: Settings, global_stats: Floats | None, prior: Floats | None
) -> Agreement:
    if settings.cmvn.mode == "utterance":
        prior = np.sum([reference.moments(chunk) for chunk in chunks(raw)], axis=0)
    is_causal = settings.cmvn.mode != "sliding"
    ahead = settings.deltas.order * settings.deltas.window if is_causal else settings.reach
    head = raw[: MOST_FRAMES + ahead]
    expected, allowance = tolerance.normalized_with_allowance(
        head, settings.cmvn, global_stats, prior
    )
    if settings.deltas.order:
        expected, allowance = tolerance.deltas_with_allowance(expected, settings.deltas, allowance)
    return _compare(stored[:MOST_FRAMES], expected[:MOST_FRAMES], allowance[:MOST_FRAMES], settings)


def _rounding(values: Floats, settings: Settings) -> Floats:
    """What storage may add to the error."""
    if settings.is_compact:
        return np.full_like(values, 2.0**settings.tick_power / 2)
    limits = np.finfo(settings.dtype)
    return np.abs(values) * float(limits.eps) / 2 + float(limits.smallest_subnormal)


def _compare(found: Floats, expected: Floats, allowance: Floats, settings: Settings) -> Agreement:
    if found.shape != expected.shape or not np.isfinite(found).all():
        return Agreement(math.inf, math.inf)
    error = np.abs(found - expected)
    allowed = allowance + _rounding(np.abs(expected) + allowance, settings)
    return Agreement(float(error.max()), float((error / allowed).max()))
