"""From an utterance's times to samples of its file, and on to samples at the target rate.

The rounding at each step is Lhotse's, so that a published cut loads the audio of its features.
"""

import math
from collections.abc import Sequence
from functools import reduce

from melmill.audio import lengths
from melmill.audio.records import Transform, Utterance
from melmill.errors import Rejected

MAX_OVERSHOOT = 0.5
"""Seconds by which a segment may pass the end of its recording, as in Kaldi's extract-segments."""


def at_speed(seconds: float, speed: float, rate: int) -> float:
    if speed == 1:
        return seconds
    return lengths.perturbed_length(lengths.to_samples(seconds, rate), speed) / rate


class Timeline:
    """One utterance on its way from a file at `source_rate` to audio at `rate`."""

    def __init__(self, utterance: Utterance, source_rate: int, rate: int) -> None:
        self.source_rate, self.rate = source_rate, rate
        self.gain = 1.0
        self.steps: tuple[tuple[int, int], ...] = ()
        """The resamplings to apply, each as (from, to)."""
        self.transforms: list[tuple[str, float, int]] = []
        """Each transform's kind and value, and the rate that it starts from."""
        self._current_rate = source_rate
        for transform in (*utterance.transforms, ("resample", rate), ("speed", utterance.speed)):
            self._append(transform)

        self.start = at_speed(utterance.start, utterance.speed, rate)
        self.first = self._in_source(self.start) if self.start else 0
        """The first sample to read."""
        self.duration: float | None = None
        """As `start`, in seconds and at the utterance's speed."""
        self.count: int | None = None
        """How many samples to read; None reads to the end."""
        self._length: int | None = None
        if utterance.duration is not None:
            self.duration = at_speed(utterance.duration, utterance.speed, rate)
            self.count = self._in_source(self.duration)
            self._length = lengths.to_samples(self.duration, rate)

    def recording_length(self, source_samples: int) -> int:
        """The whole recording's length after all transforms."""
        samples = source_samples
        for kind, value, before in self.transforms:
            if kind == "resample":
                samples = lengths.resampled_length(samples, before, int(value))
            elif kind == "speed":
                samples = lengths.perturbed_length(samples, value)
        return samples

    def length(self, decoded: int) -> tuple[int, bool]:
        """The length at `rate`, given the samples that were there, and whether it was clamped."""
        if decoded == self.count and self._length is not None:
            return self._length, False
        if decoded == 0 and self.first == 0:
            raise Rejected("empty", "The file holds no samples. Replace it or remove it.")
        end = self.recording_length(self.first + decoded)
        available = end - lengths.to_samples(self.start, self.rate)
        wanted = available if self._length is None else self._length
        if decoded == 0 or wanted - available > MAX_OVERSHOOT * self.rate:
            fault = "starts" if decoded == 0 else f"ends {(wanted - available) / self.rate:.2f} s"
            raise Rejected(
                "out_of_bounds",
                f"The segment {fault} after the end of its recording. Correct its times.",
            )
        # Each resampling rounds the start and the duration apart, which may add up to one more.
        if wanted - available <= len(self.steps):
            return wanted, False
        return available, True

    def step_lengths(self, decoded: int, length: int) -> list[int]:
        """The output length of each of `steps`. Only the last is trimmed to what is declared."""
        sizes = [decoded]
        for source, target in self.steps[:-1]:
            sizes.append(lengths.covering_length(sizes[-1], source, target))
        return [*sizes[1:], length][: len(self.steps)]

    def _append(self, transform: Transform) -> None:
        kind, value = transform
        before = self._current_rate
        if value == (before if kind == "resample" else 1):
            return
        self.transforms.append((kind, value, before))
        if kind == "volume":
            self.gain *= value
        elif kind == "resample":
            self._current_rate = int(value)
            self.steps += ((before, int(value)),)
        else:
            self.steps += ((round(self.rate * value), self.rate),)

    def _in_source(self, seconds: float) -> int:
        def undo(seconds: float, transform: tuple[str, float, int]) -> float:
            kind, value, before = transform
            if kind == "resample":
                return lengths.to_samples(seconds, before) / before
            return at_speed(seconds, 1 / value, self.rate) if kind == "speed" else seconds

        seconds = reduce(undo, reversed(self.transforms), seconds)
        return lengths.to_samples(seconds, self.source_rate)


def transformed_seconds(seconds: float, utterance: Utterance) -> float:
    """A file's duration on the clock of the utterance's `start` and `duration`."""
    return seconds / speed_of(utterance.transforms)


def speed_of(transforms: Sequence[Transform]) -> float:
    return math.prod(value for kind, value in transforms if kind == "speed")
