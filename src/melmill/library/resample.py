"""Resampling."""

from dataclasses import dataclass
from typing import Self

import torch

from melmill.filters import Sinc
from melmill.library.batch import (
    AUDIO,
    Batch,
    Device,
    Items,
    Lengths,
    as_batch,
    frontend_on,
    gather,
)
from melmill.library.keywords import check_type
from melmill.library.output import PathLike, finished_plan
from melmill.library.stream import Stream
from melmill.streaming import ResampleStream


@dataclass(frozen=True)
class Resample:
    """torchaudio's default filter, with Lhotse's lengths."""

    source_rate: int
    target_rate: int

    def __post_init__(self) -> None:
        check_type("source_rate", self.source_rate, int)
        check_type("target_rate", self.target_rate, int)
        Sinc.between(self.source_rate, self.target_rate)

    @classmethod
    def from_output(cls, output: PathLike, source_rate: int) -> Self:
        """To the rate of a finished output's features."""
        return cls(source_rate, finished_plan(output).settings.features.sample_rate)

    def __call__(self, audio: Items, lengths: Lengths | None = None) -> Batch:
        """Float32 of shape (items, samples), with a full scale of 1."""
        frontend, batch = gather(audio, lengths, AUDIO)
        return as_batch(frontend.resample(batch, self.source_rate, self.target_rate))

    def stream(self, *, device: Device = "cpu") -> Stream:
        inner = ResampleStream(frontend_on(device), self.source_rate, self.target_rate)
        return Stream(inner, torch.float32)
