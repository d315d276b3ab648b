"""A signal in chunks of any size, with the same bits as in one piece and in bounded memory."""

from abc import ABC, abstractmethod

import numpy as np
import torch

from melmill import filters
from melmill.frontend import Frontend
from melmill.lengths import resampled_length
from melmill.options import FeatureOptions
from melmill.ragged import Excerpts, Ragged


class _Stream(ABC):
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
        outputs = self._compute(Excerpts(held, *(np.array([n], np.int64) for n in bounds)))
        self.emitted = end
        return outputs.data

    def _require_unfinished(self) -> None:
        if self._finished:
            raise ValueError("This stream is finished. Start a new one for the next signal.")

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
    """`Frontend.features`, chunk by chunk. Whisper's frames still need `whisper.clamp`."""

    def __init__(
        self, frontend: Frontend, options: FeatureOptions, key: int = 0, warp: float | None = None
    ) -> None:
        super().__init__(frontend)
        filters.check(options, warp)
        self._options, self._key, self._warp = options, key, warp

    def finish(self) -> torch.Tensor:
        """The remaining frames, which reach past the end of the signal."""
        return self._finish(self._options.num_frames(self.received))

    def _complete_outputs(self) -> int:
        options = self._options
        # Whisper's first frame mirrors one sample more than it covers.
        first_end = options.frame_start(0) + options.window + (options.type == "whisper")
        return min(
            1 + (self.received - first_end) // options.hop, options.num_frames(self.received)
        )

    def _first_needed(self, output: int) -> int:
        # The last frame may mirror back to just before its own start.
        return min(self._options.frame_start(output), self.received) - self._options.window

    def _compute(self, excerpt: Excerpts) -> Ragged:
        return self.frontend.excerpt_features(excerpt, self._options, self._key, self._warp)
