"""A batch of loaded audio as columns, and its way to samples on the device."""

import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from melmill.audio import Timeline
from melmill.audio.span import Frames, Span
from melmill.features.backends.cuda import flac, mp3
from melmill.features.backends.cuda.compiler import KernelUnavailable
from melmill.features.backends.cuda.runtime import Launcher
from melmill.features.backends.cuda.spans import SPAN
from melmill.features.ragged import Ragged
from melmill.pipeline.transfers import Transfers

CLIP = np.dtype(
    [
        ("row", "i8"),
        ("start", "i8"),  # of its samples or frames in the data
        ("size", "i8"),
        ("decoded", "i8"),  # samples at the source's rate,
        ("length", "i8"),  # and at the features'
        ("clamped", "?"),
        ("timeline", "i8"),  # one that has its resampling steps
        ("key", "u8"),  # of its dither
        ("warp", "f8"),
        ("is_from_gpu", "?"),  # for samples: whether the GPU decoded them
        ("channel", "i8"),  # This and the next are for frames.
        ("span", SPAN),
    ]
)

log = logging.getLogger(__name__)


class Clips(NamedTuple):
    table: NDArray[Any]
    data: NDArray[Any]
    """Staged samples or, as bytes, frames of one codec. Clips may share theirs."""
    timelines: list[Timeline]

    def select(self, which: Any) -> "Clips":
        return self._replace(table=self.table[which])

    def frames(self) -> Iterator[Frames]:
        for start, size, span, channel in self.table[["start", "size", "span", "channel"]].tolist():
            yield Frames(self.data[start : start + size].data, Span(*span), channel)


class Decoder:
    def __init__(self, transfers: Transfers, launcher: Launcher | None) -> None:
        self._transfers = transfers
        self.launcher = launcher
        """None once the CPU decodes FLAC and MP3."""

    def samples(self, clips: Clips) -> tuple[Ragged, NDArray[Any], NDArray[Any]]:
        """The samples, flags that say after `wait` which are good, and each clip's flag."""
        transfers, table = self._transfers, clips.table
        low, high = table["start"].min(), (table["start"] + table["size"]).max()
        if clips.data.dtype != np.uint8:
            audio = Ragged(
                transfers.send(clips.data[low:high]), table["start"] - low, table["size"]
            )
            return audio, np.ones(1, bool), np.zeros(len(table), int)
        sources = table["start"] * 256 + table["channel"]
        _, firsts, which = np.unique(sources, return_index=True, return_inverse=True)
        own = table[firsts]
        spans = own["start"] - low, own["span"], own["channel"]
        decoded = self._on_gpu(clips.data[low:high], *spans)
        audio, good = decoded or self._on_cpu(clips.select(firsts))
        return audio.select(which), good, which

    def fetch(self, frames: Frames) -> NDArray[Any] | None:
        """The samples, on the host. None if they are in doubt."""

        def decode() -> NDArray[Any] | None:
            staged = self._transfers.staging((len(frames.content),), np.uint8)
            staged[:] = frames.content
            spans = np.array([frames.span], SPAN)
            if not (decoded := self._on_gpu(staged, [0], spans, [frames.channel])):
                return None
            samples = self._transfers.download(decoded[0].data)
            self._transfers.wait()
            return samples if decoded[1][0] else None

        return self._transfers.retry(decode)

    def _on_gpu(
        self,
        staged: NDArray[np.uint8],
        offsets: ArrayLike,
        spans: NDArray[Any],
        channels: ArrayLike,
    ) -> tuple[Ragged, NDArray[Any]] | None:
        if not (launcher := self.launcher):
            return None
        transfers, decode = self._transfers, flac.decode if spans["bits"][0] else mp3.decode
        try:
            audio, good = decode(transfers.send(staged), offsets, spans, channels, launcher)
        except KernelUnavailable as reason:
            if self.launcher:
                self.launcher = None
                log.warning("The CPU decodes FLAC and MP3, more slowly. %s", reason)
            return None
        return audio, transfers.download(good)

    def _on_cpu(self, clips: Clips) -> tuple[Ragged, NDArray[Any]]:
        """MP3 is left in doubt, for the library."""
        from melmill.features.backends.numba.flac import decode

        table = clips.table
        sizes, good = table["decoded"], np.zeros(len(table), bool)
        dtype = np.int16 if table["span"]["bits"].max() <= 16 else np.float32
        staged = Ragged.packed(self._transfers.staging((int(sizes.sum()),), dtype), sizes)
        for at, (frames, place) in enumerate(zip(clips.frames(), staged, strict=True)):
            samples = decode(*frames) if frames.codec == "flac" else None
            good[at], place[:] = samples is not None, 0 if samples is None else samples
        return Ragged.packed(self._transfers.send(staged.data), sizes), good
