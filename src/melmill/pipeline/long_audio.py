"""An utterance too long for a batch goes through in blocks, and its features wait on disk."""

import math
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray

from melmill import whisper
from melmill.frontend import Frontend
from melmill.levels import NOTHING, Levels, combine
from melmill.pipeline.loader import LongClip, checked_length
from melmill.pipeline.meter import Meter
from melmill.ragged import Ragged
from melmill.settings import Settings
from melmill.store.rows import FileRows, Rows
from melmill.streaming import FeatureStream, ResampleStream


def stream_to_disk(
    clip: LongClip, key: int, settings: Settings, frontend: Frontend, meter: Meter, scratch: Path
) -> tuple[Rows, int, bool, Levels]:
    """The features, the length in samples, whether that was clamped, and the source's levels.

    They cannot go straight to the shard, where a dataset needs its size before its values.
    """
    options, timeline = settings.features, clip.timeline
    resamplers = [ResampleStream(frontend, *step) for step in timeline.steps]
    framer = FeatureStream(frontend, options, key, clip.entry.utterance.warp)
    spool = _Spool(settings, scratch)

    def feed(samples: torch.Tensor, through: list[ResampleStream]) -> None:
        for resampler in through:
            samples = resampler.push(samples)
        spool.append(framer.push(samples))

    decoded, levels = 0, NOTHING
    for block in _in_pieces(clip.blocks):
        samples = torch.from_numpy(block).to(frontend.device).contiguous()
        measured = meter.measure(Ragged.packed(samples, [len(samples)]), decoded)
        decoded += len(block)
        feed(samples, resamplers)
        levels = combine(levels, measured[0].cpu().numpy())
    length, clamped = checked_length(timeline, decoded, options)
    for at, size in enumerate(timeline.step_lengths(decoded, length)):
        feed(resamplers[at].finish(size), resamplers[at + 1 :])
    spool.append(framer.finish())
    return spool, length, clamped, levels


def _in_pieces(blocks: Iterator[NDArray[Any]], size: int = 1 << 22) -> Iterator[NDArray[Any]]:
    for block in blocks:
        for first in range(0, len(block), size):
            yield block[first : first + size]


class _Spool:
    """Float32 on disk, finished for storage as it is read: Whisper's clamp needs the maximum."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        self._options, self._dtype = settings.features, settings.dtype
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 - closed with this object
        weakref.finalize(self, self._file.close)
        self._frames, self._maximum = 0, -math.inf

    def append(self, frames: torch.Tensor) -> None:
        if len(frames):
            values = frames.cpu().numpy()
            self._file.write(values.data)
            self._file.flush()
            self._frames += len(values)
            self._maximum = max(self._maximum, values.max())

    def __len__(self) -> int:
        return self._frames

    def __getitem__(self, where: slice, /) -> NDArray[Any]:
        values = FileRows(self._file, 0, self._frames, self._options.dim, "float32")[where]
        if self._options.type == "whisper":
            values = whisper.clamp(values, self._maximum)
        return values.astype(self._dtype, copy=False)
