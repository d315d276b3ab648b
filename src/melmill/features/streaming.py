"""A signal in chunks of any size, with the same bits as in one piece and in bounded memory."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
import torch

from melmill.audio.lengths import resampled_length
from melmill.errors import ConfigError
from melmill.features import filters
from melmill.features.backends.cuda.frames import NORMALIZE_TILE
from melmill.features.frontend import Frontend, Stats
from melmill.features.ragged import BLOCK_FRAMES, Excerpts, Ragged
from melmill.features.types import FeatureType
from melmill.options import CmvnOptions


class _Stream(ABC):
    """It changes no tensor in place, so a shallow copy is a stream of its own."""

    def __init__(self, frontend: Frontend) -> None:
        self.frontend = frontend
        self.received = 0
        """Samples pushed so far."""
        self.emitted = 0
        """Outputs returned so far."""
        self._held = torch.empty(0, dtype=torch.float32, device=frontend.device)
        self._finished = False

    def push(self, chunk: torch.Tensor) -> torch.Tensor:
        """Takes int16 or float32 samples, and returns the outputs that they complete."""
        self._require_unfinished()
        if chunk.ndim != 1 or chunk.dtype not in (torch.int16, torch.float32):
            raise ValueError(f"A chunk is 1-D int16 or float32, not {chunk.ndim}-D {chunk.dtype}.")
        chunk = chunk.to(self.frontend.device)
        self._held = torch.cat([self._held, chunk / 32768 if chunk.dtype == torch.int16 else chunk])
        self.received += len(chunk)
        outputs = self._emit(max(self._complete_outputs(), self.emitted))
        spent = self._first_needed(self.emitted) - (self.received - len(self._held))
        self._held = self._held[max(spent, 0) :].clone()
        return outputs

    def _finish(self, outputs: int) -> torch.Tensor:
        self._require_unfinished()
        if outputs < self.emitted:
            raise ValueError(f"Cannot end at {outputs} outputs: {self.emitted} are out already.")
        self._finished = True
        return self._emit(outputs)

    def _emit(self, end: int) -> torch.Tensor:
        held = Ragged.packed(self._held, [len(self._held)])
        bounds = (self.received - len(self._held), self.received, self.emitted, end - self.emitted)
        origin, total, first, count = np.array(bounds, np.int64)[:, None]
        outputs = self._compute(Excerpts(held, origin, total, first, count))
        self.emitted = end
        return self.frontend.tensor(outputs.data)

    def _require_unfinished(self) -> None:
        if self._finished:
            raise ConfigError("This stream is finished. Start a new one for the next signal.")

    @abstractmethod
    def _complete_outputs(self) -> int:
        """How many outputs exist, and are the same, however the signal goes on."""

    @abstractmethod
    def _first_needed(self, output: int) -> int:
        """The earliest sample that this output or a later one may need."""

    @abstractmethod
    def _compute(self, excerpt: Excerpts) -> Ragged: ...


class ResampleStream(_Stream):
    """`Frontend.resample`, chunk by chunk."""

    def __init__(self, frontend: Frontend, source: int, target: int) -> None:
        super().__init__(frontend)
        self._sinc = filters.Sinc.between(source, target)

    def finish(self, length: int | None = None) -> torch.Tensor:
        """The remaining samples, up to `length` in all. The default is Lhotse's length."""
        if length is None:
            length = resampled_length(self.received, self._sinc.inputs, self._sinc.outputs)
        return self._finish(length)

    def _complete_outputs(self) -> int:
        return (self.received - self._sinc.taps // 2) * self._sinc.outputs // self._sinc.inputs

    def _first_needed(self, output: int) -> int:
        return self._sinc.first_input(output)

    def _compute(self, excerpt: Excerpts) -> Ragged:
        return self.frontend.resample_excerpts(excerpt, self._sinc)


class FeatureStream(_Stream):
    """`Frontend.features`, chunk by chunk, as far as `framewise` and without `finish`."""

    def __init__(
        self, frontend: Frontend, options: FeatureType, key: int = 0, warp: float | None = None
    ) -> None:
        super().__init__(frontend)
        options.mel_bank(warp)  # which checks them
        self._options, self._key, self._warp = options.framewise, key, warp

    def finish(self) -> torch.Tensor:
        """The remaining frames, which reach past the end of the signal."""
        return self._finish(self._options.num_frames(self.received))

    def _complete_outputs(self) -> int:
        options = self._options
        if self.received <= -options.frame_start(0) - options.repeats_edge:
            return 0  # the first frame may mirror more samples than it covers
        first_end = options.frame_start(0) + options.window
        return min(
            1 + (self.received - first_end) // options.hop, options.num_frames(self.received)
        )

    def _first_needed(self, output: int) -> int:
        # The last frame may mirror back to just before its own start.
        return min(self._options.frame_start(output), self.received) - self._options.window

    def _compute(self, excerpt: Excerpts) -> Ragged:
        return self.frontend.excerpt_features(excerpt, self._options, self._key, self._warp)


class StackedStream(FeatureStream):
    """With its frames stacked. A frame that two calls' rows share is computed in both."""

    def __init__(
        self, frontend: Frontend, options: FeatureType, key: int = 0, warp: float | None = None
    ) -> None:
        super().__init__(frontend, options, key, warp)
        self._stacking = options

    def finish(self) -> torch.Tensor:
        return self._finish(self._stacking.num_frames(self.received))

    def _complete_outputs(self) -> int:
        first_end = self._stacking.row_start(0) + self._stacking.stack_frames
        return 1 + (super()._complete_outputs() - first_end) // self._stacking.stack_shift

    def _first_needed(self, output: int) -> int:
        return super()._first_needed(self._stacking.row_start(output))

    def _compute(self, excerpt: Excerpts) -> Ragged:
        totals = self._options.num_frames(excerpt.totals)
        firsts, counts = self._stacking.frames_under(excerpt.firsts, excerpt.counts, totals)
        frames = super()._compute(replace(excerpt, firsts=firsts, counts=counts))
        rows = replace(excerpt, held=frames, origins=firsts, totals=totals)
        return self.frontend.rows(rows, self._stacking)


class NormalizeStream:
    """`Frontend.normalize` in online mode, chunk by chunk.

    The backends start their running sums afresh at fixed steps. History is dropped only in whole
    steps, so that the sums round as they do in one piece.
    """

    STEP = math.lcm(NORMALIZE_TILE, BLOCK_FRAMES)

    def __init__(
        self, frontend: Frontend, cmvn: CmvnOptions, global_stats: Stats, prior: Stats | None
    ) -> None:
        self.frontend, self._cmvn, self._global_stats = frontend, cmvn, global_stats
        self._priors = None if prior is None else prior[None]
        dim = global_stats.shape[1] - 1
        self._held = torch.empty(0, dim, dtype=torch.float32, device=frontend.device)
        self._dropped = self._held.new_zeros((2, dim + 1), dtype=torch.float64)

    def push(self, chunk: torch.Tensor) -> torch.Tensor:
        """Takes float32 frames, and returns them all."""
        known = len(self._held)
        self._held = torch.cat([self._held, chunk.to(self.frontend.device)])
        held = Ragged.packed(self._held, [len(self._held)])
        result = self.frontend.normalize(held, self._cmvn, self._global_stats, self._priors)
        while (len(self._held) // self.STEP - 1) * self.STEP >= self._cmvn.cmn_window:
            self._dropped = self._dropped + self._moments(self._held[: self.STEP])
            self._held = self._held[self.STEP :]
        return result.data[known:].clone()

    def moments(self) -> torch.Tensor:
        """Of all frames so far, in Kaldi's layout."""
        return self._dropped + self._moments(self._held)

    def _moments(self, frames: torch.Tensor) -> torch.Tensor:
        return self.frontend.moments(Ragged.packed(frames, [len(frames)]))[0]
