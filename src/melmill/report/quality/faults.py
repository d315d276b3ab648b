"""The faults that an utterance can have: how each is recognized, and what to do about it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from melmill.features.types import FeatureType
from melmill.report.quality.duplicates import NONE
from melmill.report.quality.measures import Measures

Column = Callable[[Measures], NDArray[Any]]

_RARE = 0.001  # any large corpus of real recordings has a few


class Kind(NamedTuple):
    """What a split is for, as far as that shows."""

    transcribed: bool
    windowed: bool

    @property
    def is_noise(self) -> bool:
        return self.windowed and not self.transcribed


@dataclass(frozen=True)
class Fault:
    name: str
    title: str
    threshold: str
    cure: str
    found: Column
    score: Column
    """The worst cases have the highest."""
    describe: Callable[[dict[str, Any]], str]
    """From one utterance's measures. `{twin}` stands for the other one of a pair."""
    counts: Callable[[Measures, Kind], Any] = lambda measures, kind: not kind.is_noise
    """Which findings count towards a warning. The others are only told."""
    tolerated: float = 0.0
    """The share of a split's utterances that may count without a warning."""
    graded: bool = False
    """Whether an utterance can come close to having it."""
    needs_text: bool = False


def faults(options: FeatureType) -> list[Fault]:
    return [*_of_levels(options), *_of_bandwidth(options), *_REPEATS, *_OF_TEXT]


def _of_levels(options: FeatureType) -> list[Fault]:
    harmless_offset = 0.15 if options.removes_dc else 0
    return [
        Fault(
            "silent",
            "Silent",
            "no utterance is silent from start to end",
            "Remove them, or check the channel and the times that the corpus gives.",
            found=lambda m: m["silent"],
            score=lambda m: m["seconds"],
            describe=lambda m: f"silent for all its {m['seconds']:.2f} s",
        ),
        Fault(
            "digital_silence",
            "Digital silence",
            "at most a third of an utterance's samples are exactly zero",
            "Trim the padding or find the dropouts. Zeros give features far below any room's "
            "noise, and skew the statistics; features.dither softens that.",
            found=lambda m: (m["zeros"] > 1 / 3) & ~m["silent"],
            score=lambda m: np.where(m["silent"], np.nan, m["zeros"]),
            describe=lambda m: f"{m['zeros']:.1%} of the samples are zero",
            tolerated=_RARE,
            graded=True,
        ),
        Fault(
            "clipping",
            "Clipping",
            "at most 0.1% of an utterance's samples lie at its highest or lowest value",
            "Go back to a copy with less gain, or remove the worst. Lowering the volume now "
            "does not undo it.",
            found=lambda m: m["clipped"] > 0.001,
            score=lambda m: m["clipped"] + 1e-9 * m["peak"],
            describe=lambda m: f"{m['clipped']:.2%} clipped, peak {m['peak']:.2f}",
            tolerated=_RARE,
            graded=True,
        ),
        Fault(
            "dc_offset",
            "DC offset",
            "an utterance's mean is within 2% of full scale"
            + " (up to 15% is only noted, as these features remove it)" * options.removes_dc,
            "High-pass the audio. An offset eats headroom, misleads noise mixing about the "
            "level, and fills the lowest bins unless features.remove_dc_offset is on.",
            found=lambda m: np.abs(m["dc_offset"]) > 0.02,
            score=lambda m: np.abs(m["dc_offset"]),
            describe=lambda m: f"the mean is {m['dc_offset']:+.1%} of full scale",
            counts=lambda m, kind: (np.abs(m["dc_offset"]) > harmless_offset) & (not kind.is_noise),
            tolerated=_RARE,
            graded=True,
        ),
    ]


def _of_bandwidth(options: FeatureType) -> list[Fault]:
    most = options.MOST_DROP
    return [
        Fault(
            "upsampled",
            "Upsampled",
            f"the spectrum falls by at most {most} dB across 4 kHz (or 8 kHz), if the file's "
            "rate promises more",
            "These files hold less bandwidth than their rate says. Find the originals, lower "
            "features.sample_rate, or make sure that such audio is not tied to one label.",
            found=lambda m: m["drop_db"] > most,
            score=lambda m: m["drop_db"],
            describe=lambda m: (
                f"falls by {m['drop_db']:.0f} dB in a {m['source_rate'] / 1000:g} kHz file"
            ),
            tolerated=_RARE,
            graded=True,
        ),
        Fault(
            "low_rate",
            "Low sample rate",
            f"files below {options.sample_rate} Hz are noted, and never a warning",
            "Their upper bins are empty. If most of the corpus is so, lower features.sample_rate.",
            found=lambda m: m["source_rate"] < options.sample_rate,
            score=lambda m: -m["source_rate"],
            describe=lambda m: f"the file has {m['source_rate']} Hz",
            counts=lambda m, kind: False,
        ),
    ]


_REPEATS = [
    Fault(
        "duplicate",
        "Same audio twice",
        "no split holds the same samples twice, other than at another speed",
        "Remove the copies, unless they are meant to weigh more. The first of each is not marked.",
        found=lambda m: m["earlier"] != NONE,
        score=lambda m: m["seconds"],
        describe=lambda m: "the same samples as {twin}",
    ),
    Fault(
        "leak",
        "Same audio in two splits",
        "no two splits share an utterance's samples",
        "Remove them from one split: a score on audio that the model was trained on says nothing.",
        found=lambda m: m["elsewhere"] != NONE,
        score=lambda m: m["seconds"],
        describe=lambda m: "the same samples as {twin}",
        counts=lambda m, kind: True,
    ),
]

_OF_TEXT = [
    Fault(
        "missing_text",
        "Missing text",
        "in a split that has transcripts, every utterance has one",
        "Add the transcripts or remove the utterances, or the model learns to drop speech.",
        found=lambda m: m["characters"] == 0,
        score=lambda m: m["seconds"],
        describe=lambda m: f"no text for {m['seconds']:.2f} s",
        counts=lambda m, kind: not kind.windowed,  # a window may fall between supervisions
        needs_text=True,
    ),
    Fault(
        "long_text",
        "Text too long",
        "at most 10 characters plus 25 a second, spaces aside",
        "The audio is cut short or the text is another's. Correct or remove them: with more "
        "tokens than frames after subsampling, the CTC loss is infinite.",
        found=lambda m: m["pace"] > 25,
        score=lambda m: m["pace"],
        describe=lambda m: f"{m['characters']} characters for {m['frames']} frames",
        graded=True,
        needs_text=True,
    ),
]
