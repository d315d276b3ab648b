"""The figures that an utterance is judged by. Each is a column of report/utterances.tsv.gz."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from melmill.audio import Utterance
from melmill.audio.levels import FULL_SCALE
from melmill.audio.timeline import speed_of
from melmill.base import Json
from melmill.features.filters import Floats
from melmill.features.types import FeatureType
from melmill.report.quality.bandwidth import Bandwidth
from melmill.store.listing import Columns

Measures = dict[str, NDArray[Any]]

LEAST_DEVIATION = 0.01
_LEAST_CLIPPING_LEVEL = FULL_SCALE // 10  # in quiet audio, few values exist to share the extreme
_LEAST_PILE = 8
_SPARE_CHARACTERS = 10  # a word may well be said faster than a sentence
_LEAST_SPECTRUM_SECONDS = 1.0  # a single vowel has no high frequencies either


def of_samples(audio: NDArray[Any]) -> Measures:
    """From rows of an index's `audio`. Levels are shares of full scale."""
    levels = audio["levels"]
    count = levels["count"]
    offset = levels["sum"] / count
    piled = sum(
        levels[pile] * (levels[pile] >= _LEAST_PILE) * (sign * levels[end] >= _LEAST_CLIPPING_LEVEL)
        for sign, end, pile in ((1, "highest", "at_highest"), (-1, "lowest", "at_lowest"))
    )
    silent = is_silent(levels)
    return {
        "source_rate": audio["source_rate"],
        "peak": np.maximum(levels["highest"], -levels["lowest"]) / FULL_SCALE,
        "rms": np.sqrt(np.maximum(levels["squares"] / count - offset**2, 0)) / FULL_SCALE,
        "dc_offset": offset / FULL_SCALE,
        "clipped": np.where(silent, 0, piled / count),
        "zeros": levels["zeros"] / count,
        "silent": silent,
    }


def is_silent(levels: NDArray[Any]) -> NDArray[np.bool_]:
    """Nothing but a constant, give or take the dither that converters add."""
    return levels["highest"] - levels["lowest"] <= 4


def of_features(
    moments: Floats, audio: NDArray[Any], listed: Columns, options: FeatureType
) -> Measures:
    mean, deviation = mean_and_deviation(moments)
    seconds = audio["samples"] / options.sample_rate
    warps = np.array([warp or options.vtln_warp for warp in listed["warp"]])
    shifts = np.array(listed["speed"]) / stretches(listed) * warps / options.vtln_warp
    drop = Bandwidth(options).drop(mean, deviation, audio["source_rate"], shifts)
    drop[(seconds < _LEAST_SPECTRUM_SECONDS) | is_silent(audio["levels"])] = np.nan
    return {
        "seconds": seconds,
        "frames": moments[:, 0, -1].astype(np.int64),
        "drop_db": drop,
        "constant_bins": is_constant(mean, deviation, options).sum(axis=1),
    }


def stretches(listed: Columns) -> Floats:
    """How long a second of each file lasts after its transforms."""
    return np.array([1 / speed_of(own) if own else 1.0 for own in listed["transforms"]])


def mean_and_deviation(moments: Floats) -> tuple[Floats, Floats]:
    """From statistics in Kaldi's layout, or a stack of them. What is not finite becomes 0."""
    frames = np.maximum(moments[..., 0, -1:], 1)
    with np.errstate(invalid="ignore"):
        mean = moments[..., 0, :-1] / frames
        deviation = np.sqrt(np.maximum(moments[..., 1, :-1] / frames - mean**2, 0))
    broken = ~np.isfinite(deviation)
    mean[broken] = deviation[broken] = 0
    return mean, deviation


def is_constant(mean: Floats, deviation: Floats, options: FeatureType) -> NDArray[np.bool_]:
    is_still = deviation <= LEAST_DEVIATION * (1 if options.use_log_fbank else np.abs(mean))
    return is_still & ~options.empty_columns()


def text_of(utterance: Utterance) -> str:
    return joined_text(utterance.supervisions)


def joined_text(supervisions: Sequence[Json]) -> str:
    if len(supervisions) == 1:
        return str(supervisions[0].get("text") or "")
    return " ".join([str(s["text"]) for s in supervisions if s.get("text")])


def of_text(texts: Sequence[str], listed: Columns, seconds: Floats) -> Measures:
    characters = np.array([len("".join(text.split())) for text in texts], np.int64)
    # A supervision that overhangs its cut has all of its own time for its text.
    longest = seconds.tolist()
    for at, supervisions in enumerate(listed["supervisions"]):
        for supervision in supervisions:
            if stated := supervision.get("duration"):
                longest[at] = max(longest[at], stated / listed["speed"][at])
    pace = np.maximum(characters - _SPARE_CHARACTERS, 0) / longest
    return {"characters": characters, "pace": pace}
