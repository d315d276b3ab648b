"""Resampling."""

from dataclasses import dataclass
from typing import Self

import torch

from melmill.errors import require
from melmill.features.filters import Sinc
from melmill.features.streaming import ResampleStream
from melmill.library.arguments import PathLike, check_type
from melmill.library.batch import (
    AUDIO,
    Batch,
    Device,
    Items,
    Lengths,
    as_audio,
    as_batch,
    frontend_on,
)
from melmill.library.output import finished_plan
from melmill.library.stream import Stream

MAX_TERM = 4_000_000
"""Of the rates' ratio in lowest terms. The filter has about twelve times as many weights."""
MAX_FACTOR = 2000


@dataclass(frozen=True)
class Resample:
    """torchaudio's default filter, with Lhotse's lengths. The rates are in Hz.

    >>> melmill.Resample(44100, 16000)(torch.zeros(44100)).values.shape
    torch.Size([1, 16000])
    """

    source_rate: int
    target_rate: int

    def __post_init__(self) -> None:
        check_type("source_rate", self.source_rate, int)
        check_type("target_rate", self.target_rate, int)
        sinc = Sinc.between(self.source_rate, self.target_rate)
        low, high = sorted((sinc.inputs, sinc.outputs))
        require(
            high <= min(MAX_TERM, MAX_FACTOR * low),
            f"Cannot resample from {self.source_rate} Hz to {self.target_rate} Hz. Choose rates "
            f"of at most {MAX_TERM:,} Hz, within a factor of {MAX_FACTOR:,} of each other.",
        )

    @classmethod
    def from_output(cls, output: PathLike, source_rate: int) -> Self:
        """To the rate of a finished output's features."""
        return cls(source_rate, finished_plan(output).settings.features.sample_rate)

    def __call__(self, audio: Items, lengths: Lengths | None = None) -> Batch:
        """From int16, or floats with a full scale of 1, to float32: (items, samples)."""
        frontend, batch = AUDIO.gather(as_audio(audio), lengths)
        return as_batch(frontend.resample(batch, self.source_rate, self.target_rate))

    def stream(self, *, device: Device = "cpu") -> Stream:
        """For one signal in chunks."""
        inner = ResampleStream(frontend_on(device), self.source_rate, self.target_rate)
        return Stream(inner, torch.float32)
