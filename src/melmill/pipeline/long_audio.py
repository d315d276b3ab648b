"""An utterance too long for a batch goes through in blocks, and its features wait on disk."""

import math
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from melmill.audio.levels import NOTHING, Levels, combine
from melmill.config import Settings
from melmill.features.backends.torch.utterances import normalized
from melmill.features.frontend import Frontend
from melmill.features.ragged import Excerpts, Ragged
from melmill.features.streaming import FeatureStream, ResampleStream
from melmill.pipeline.engine import Engine
from melmill.pipeline.loader import LongClip, checked_length
from melmill.pipeline.meter import Meter
from melmill.store import FileRows, Rows
from melmill.store.rows import chunks

_BATCH_SAMPLES = 1 << 22
_PIECES = 16  # to a batch, so that it can be halved


def stream_to_disk(
    clip: LongClip, key: int, engine: Engine, scratch: Path
) -> tuple[Rows, int, bool, Levels]:
    """The features, the length in samples, whether that was clamped, and the source's levels.

    They cannot go straight to the shard, where a dataset needs its size before its values.
    """
    options, timeline = engine.settings.features, clip.timeline
    frontend, transfers = engine.frontend, engine.transfers
    resamplers = [ResampleStream(frontend, *step) for step in timeline.steps]
    framer = FeatureStream(frontend, options, key, clip.entry.utterance.warp)
    chain, spool = _Chain(resamplers, framer, engine.meter), _Spool(engine.settings, scratch)
    for pieces in _batches(clip.blocks):
        spool.extend(transfers.retry_in_halves(chain.push, pieces))
        transfers.wait()
    length, clamped = checked_length(timeline, chain.decoded, options)
    spool.extend(transfers.retry(chain.finish, timeline.step_lengths(chain.decoded, length)))
    return spool, length, clamped, chain.levels


def _batches(blocks: Iterator[NDArray[Any]]) -> Iterator[list[NDArray[Any]]]:
    for block in blocks:
        for first in range(0, len(block), _BATCH_SAMPLES):
            batch = block[first : first + _BATCH_SAMPLES]
            yield np.array_split(batch, min(_PIECES, len(batch)))


class _Chain:
    """From samples to frames. A call works on copies of the streams, so a failed one can recur."""

    def __init__(
        self, resamplers: list[ResampleStream], framer: FeatureStream, meter: Meter
    ) -> None:
        self._resamplers, self._framer, self._meter = resamplers, framer, meter
        self.decoded, self.levels = 0, NOTHING

    def push(self, pieces: Sequence[NDArray[Any]]) -> list[NDArray[np.float32]]:
        resamplers, framer = list(map(copy, self._resamplers)), copy(self._framer)
        samples = torch.from_numpy(np.concatenate(pieces)).to(framer.frontend.device)
        measured = self._meter.measure(Ragged.packed(samples, [len(samples)]), self.decoded)
        frames = framer.push(_through(resamplers, samples)).cpu().numpy()
        self.levels = combine(self.levels, framer.frontend.tensor(measured)[0].cpu().numpy())
        self.decoded += len(samples)
        self._resamplers, self._framer = resamplers, framer
        return [frames]

    def finish(self, step_lengths: Iterable[int]) -> list[NDArray[np.float32]]:
        resamplers, framer = list(map(copy, self._resamplers)), copy(self._framer)
        tails = [
            framer.push(_through(resamplers[at + 1 :], resamplers[at].finish(length)))
            for at, length in enumerate(step_lengths)
        ]
        return [frames.cpu().numpy() for frames in (*tails, framer.finish())]


def _through(resamplers: list[ResampleStream], samples: torch.Tensor) -> torch.Tensor:
    for resampler in resamplers:
        samples = resampler.push(samples)
    return samples


class _Spool:
    """Float32 on disk, finished as it is read, since that can take the maximum or the moments."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        self._options, self._dtype = settings.features, settings.dtype
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 - closed with this object
        weakref.finalize(self, self._file.close)
        self._frames, self._maximum = 0, -math.inf

    def extend(self, matrices: list[NDArray[np.float32]]) -> None:
        for values in filter(len, matrices):
            self._file.write(values.data)
            self._file.flush()
            self._frames += len(values)
            self._maximum = max(self._maximum, values.max())

    def __len__(self) -> int:
        return self._options.num_rows(self._frames)

    def __getitem__(self, where: slice, /) -> NDArray[Any]:
        options = self._options
        if options == options.framewise:
            values = options.finish(self._stored()[where], self._maximum)
        else:
            values = self._rows(range(len(self))[where])
        return values.astype(self._dtype, copy=False)

    def _stored(self) -> Rows:
        return FileRows(self._file, 0, self._frames, self._options.frame_dim, "float32")

    def _rows(self, wanted: range) -> NDArray[np.float32]:
        first, count = self._options.frames_under(wanted.start, len(wanted), self._frames)
        bounds = np.array([first, self._frames, wanted.start, len(wanted)])[:, None]
        frames = _as_batch(self._stored()[first : first + count])
        if self._options.normalize_utterance:
            frames.data.copy_(normalized(frames.data, self._moments, self._options))
        return Frontend().rows(Excerpts(frames, *bounds), self._options).data.numpy()

    @cached_property
    def _moments(self) -> torch.Tensor:
        parts = [Frontend().moments(_as_batch(chunk)) for chunk in chunks(self._stored())]
        return torch.cat(parts).sum(dim=0)


def _as_batch(frames: NDArray[np.float32]) -> Ragged:
    return Ragged.packed(torch.tensor(frames), [len(frames)])
