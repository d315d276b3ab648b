"""Online CMVN, on batches and on streams."""

import os
from pathlib import Path
from typing import Self, Unpack

import torch

from melmill.errors import ArgumentError, require
from melmill.features.frontend import Frontend, Stats
from melmill.features.ragged import Ragged
from melmill.features.streaming import NormalizeStream
from melmill.library.arguments import CmvnKeywords, PathLike, check_keywords
from melmill.library.batch import FRAMES, Device, Samples, as_frames, frontend_on
from melmill.library.cmvn_state import CmvnState
from melmill.library.normalizing import Normalizing
from melmill.library.output import finished_plan
from melmill.options import CmvnOptions
from melmill.store import kaldi_matrix, statistics


class CmvnStream:
    """One utterance in chunks of any size, with the bits of one piece, from `OnlineCmvn.stream`.

    >>> melmill.OnlineCmvn.from_output("results/demo").stream().push(torch.ones(7, 80)).shape
    torch.Size([7, 80])
    """

    def __init__(self, inner: NormalizeStream, start: CmvnState, dtype: torch.dtype) -> None:
        self._inner, self._start, self._dtype = inner, start, dtype

    def push(self, frames: Samples) -> torch.Tensor:
        """The same frames, of shape (frames, dim), normalized. None is held back."""
        FRAMES.check(chunk := as_frames(frames))
        _check_dim(chunk.shape[1], self._start)
        return self._inner.push(chunk.float()).to(self._dtype)

    def state(self) -> CmvnState:
        """For the speaker's next utterance: with all frames so far. This waits for the device."""
        seen, earlier = self._inner.moments().cpu().numpy(), self._start.speaker_stats
        return CmvnState(self._start.global_stats, seen if earlier is None else earlier + seen)


class OnlineCmvn(Normalizing):
    """Kaldi's apply-cmvn-online. `global_stats` is Kaldi's (2, dim + 1) matrix, or its file.

    The options are Kaldi's, and count frames. `dtype` is that of the results.

    >>> cmvn = melmill.OnlineCmvn("results/demo/cmvn/global_cmvn.stats", cmn_window=300)
    >>> cmvn(torch.ones(100, 80)).values.shape
    torch.Size([1, 100, 80])
    """

    def __init__(
        self,
        global_stats: Stats | PathLike,
        *,
        dtype: torch.dtype = torch.float32,
        **options: Unpack[CmvnKeywords],
    ) -> None:
        check_keywords(options, CmvnKeywords, "OnlineCmvn", "cmvn")
        require(dtype in FRAMES.dtypes, f"dtype is {dtype}; choose torch.float32 or torch.float16.")
        if isinstance(global_stats, str | os.PathLike):
            global_stats = kaldi_matrix.read(Path(global_stats))
        self._start, self._dtype = CmvnState(global_stats), dtype
        self._options = CmvnOptions(**options)  # type: ignore[arg-type]
        self._options.check_dim(self._start.global_stats.shape[1] - 1)

    @classmethod
    def from_output(cls, output: PathLike) -> Self:
        """With the options, global statistics and dtype of an output's normalized features."""
        plan = finished_plan(output)
        settings = plan.settings
        require(
            settings.cmvn.mode == "online",
            f"{output} has the CMVN mode '{settings.cmvn.mode}', which OnlineCmvn cannot match. "
            "Use melmill.Normalization.",
        )
        require(
            settings.deltas.order == 0,
            f"{output} has deltas, which OnlineCmvn does not add. Use melmill.Normalization "
            "or, for the CMVN alone, pass cmvn/global_cmvn.stats and the options to OnlineCmvn.",
        )
        options = {name: getattr(settings.cmvn, name) for name in CmvnKeywords.__annotations__}
        return cls(statistics.gathered(plan), dtype=getattr(torch, settings.dtype), **options)

    def stream(self, state: CmvnState | None = None, *, device: Device = "cpu") -> CmvnStream:
        """For one utterance. As in Kaldi, a `state` brings its own global statistics too."""
        start = self._start if state is None else state
        if not isinstance(start, CmvnState):
            raise ArgumentError(f"state must be a CmvnState, not {type(state).__name__}.")
        _check_dim(start.global_stats.shape[1] - 1, self._start)
        stats = start.global_stats, start.speaker_stats
        inner = NormalizeStream(frontend_on(device), self._options, *stats)
        return CmvnStream(inner, start, self._dtype)

    def _apply(self, frontend: Frontend, batch: Ragged, speaker_stats: Stats | None) -> Ragged:
        return frontend.normalize(batch, self._options, self._start.global_stats, speaker_stats)

    def _check_dim(self, dim: int) -> None:
        _check_dim(dim, self._start)


def _check_dim(dim: int, state: CmvnState) -> None:
    expected = state.global_stats.shape[1] - 1
    require(dim == expected, f"The global statistics are of {expected} columns, not of {dim}.")
