"""A batch of loaded audio as columns, and its way to samples on the device."""

import logging
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from melmill.audio import Timeline
from melmill.audio.flac.stream import FlacSpan
from melmill.features.backends.cuda import flac
from melmill.features.backends.cuda.compiler import KernelUnavailable
from melmill.features.backends.cuda.runtime import Launcher
from melmill.features.ragged import Ragged
from melmill.pipeline.transfers import Transfers

CLIP = np.dtype(
    [
        ("row", "i8"),
        ("start", "i8"),  # of its samples or FLAC frames in the data
        ("size", "i8"),
        ("decoded", "i8"),  # samples at the source's rate,
        ("length", "i8"),  # and at the features'
        ("clamped", "?"),
        ("timeline", "i8"),  # one that has its resampling steps
        ("key", "u8"),  # of its dither
        ("warp", "f8"),
        ("channel", "i8"),  # This and the next are for FLAC.
        ("span", flac.SPAN),
    ]
)

log = logging.getLogger(__name__)


class Clips(NamedTuple):
    table: NDArray[Any]
    data: NDArray[Any]
    """Staged samples or, as bytes, FLAC frames. Clips may share theirs."""
    timelines: list[Timeline]

    def select(self, which: Any) -> "Clips":
        return self._replace(table=self.table[which])


class Decoder:
    def __init__(self, transfers: Transfers, launcher: Launcher | None) -> None:
        self._transfers = transfers
        self.launcher = launcher
        """None once the CPU decodes FLAC."""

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
        if launcher := self.launcher:
            try:
                spans = own["start"] - low, own["span"], own["channel"]
                audio, good = flac.decode(transfers.send(clips.data[low:high]), *spans, launcher)
                return audio.select(which), transfers.download(good), which
            except KernelUnavailable as reason:
                if self.launcher:
                    self.launcher = None
                    log.warning("The CPU decodes FLAC, more slowly. %s", reason)
        audio, good = self._on_cpu(clips.data, own)
        return audio.select(which), good, which

    def _on_cpu(self, data: NDArray[np.uint8], table: NDArray[Any]) -> tuple[Ragged, NDArray[Any]]:
        from melmill.features.backends.numba.flac import decode

        sizes, good = table["decoded"], np.zeros(len(table), bool)
        dtype = np.int16 if table["span"]["bits"].max() <= 16 else np.float32
        staged = Ragged.packed(self._transfers.staging((int(sizes.sum()),), dtype), sizes)
        clips = table[["start", "size", "span", "channel"]].tolist()
        for at, ((start, size, span, channel), place) in enumerate(zip(clips, staged, strict=True)):
            samples = decode(data[start : start + size].data, FlacSpan(*span), channel)
            good[at], place[:] = samples is not None, 0 if samples is None else samples
        return Ragged.packed(self._transfers.send(staged.data), sizes), good
