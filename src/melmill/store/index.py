"""The file beside each shard that says what it holds, where, and how it was made."""

import io
import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from melmill.audio import Utterance
from melmill.audio.levels import LEVELS
from melmill.audio.timeline import transformed_seconds
from melmill.base import Json, atomic, read_json
from melmill.errors import MelmillError
from melmill.features.lilcom import ends_of
from melmill.store.plan import check_format

PLACEMENT = np.dtype([("frames", "<i8"), ("offset", "<i8"), ("checksum", "<u8")])
"""Where an utterance lies in the HDF5 file. Without frames it was rejected; without an offset it
was not stored."""

AUDIO = np.dtype(
    [
        ("samples", "<i8"),  # at the features' rate
        ("source_rate", "<i4"),
        ("source_channels", "<i4"),
        ("source_samples", "<i8"),  # of the whole recording
        ("codec", "S24"),
        ("portable", "?"),  # Lhotse can load the recording
        ("clamped", "?"),  # the segment passed the end of its recording
        ("misdeclared", "?"),  # the corpus gave the recording another duration at the time
        ("fingerprint", "<u8"),
        ("levels", LEVELS),  # of the utterance's samples before resampling
    ]
)


SOURCE = ["source_rate", "source_channels", "source_samples", "codec", "portable"]
"""The columns that hold an `AudioInfo`."""
_DECLARED_PRECISION = 0.002
"""Seconds. Manifests often round a duration to the millisecond."""


def declared_seconds(utterance: Utterance) -> float | None:
    """How long the corpus says that the file is."""
    return utterance.declared and utterance.declared / transformed_seconds(1, utterance)


def is_misdeclared(declared: Any, seconds: Any) -> Any:
    """For one or many. None and 0 declare nothing."""
    declared = np.array(declared, float)
    return (declared != 0) & (abs(declared - seconds) > _DECLARED_PRECISION)


class DamagedError(MelmillError):
    """A stored file that is not as it was written."""


def damaged(path: Path | str, fault: str) -> DamagedError:
    return DamagedError(f"{path} {fault}. Run `melmill verify` on the output, then the workflow.")


@dataclass(frozen=True)
class Index:
    about: Json
    """`format_version`, `dim`, `dtype`, `size`, `structure_checksum` and `provenance`. If raw,
    `rejected`; if compact, `tick_power`."""
    placement: NDArray[Any]
    moments: NDArray[np.float64]
    """The CMVN statistics of the whole shard."""
    audio: NDArray[Any]
    """Only a raw shard's index fills this in."""
    chunk_bounds: NDArray[np.int64] | None = None
    """In a compact shard: where each chunk begins, and the last ends."""

    def sizes(self) -> NDArray[np.int64]:
        """The bytes that each row takes in the file."""
        offsets = self.placement["offset"]
        frames = self.placement["frames"] * (offsets > 0)
        if self.chunk_bounds is None:
            return frames * self.about["dim"] * np.dtype(self.about["dtype"]).itemsize
        return (ends_of(self.chunk_bounds, offsets, frames) - offsets) * (offsets > 0)

    def save(self, path: Path, utterance_moments: NDArray[np.float64] | None = None) -> None:
        about = json.dumps(self.about, sort_keys=True)
        arrays: dict[str, Any] = {
            "about": np.frombuffer(about.encode(), np.uint8),
            "placement": self.placement,
            "moments": self.moments,
            "audio": self.audio,
        }
        if utterance_moments is not None:
            arrays["utterance_moments"] = utterance_moments
        if self.chunk_bounds is not None:
            arrays["chunk_bounds"] = self.chunk_bounds
        with atomic(path) as file:
            np.savez(file, **arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        about, *arrays = read_arrays(path, "about", "placement", "moments", "audio")
        facts = json.loads(about.tobytes())
        check_format(facts["format_version"], path)
        if "tick_power" in facts:
            arrays += read_arrays(path, "chunk_bounds")
        return cls(facts, *arrays)


def read_arrays(path: Path, *names: str) -> list[NDArray[Any]]:
    """Some members of an index, without the cost of the others."""
    with _opened(path) as archive:
        # NumPy would stop where a damaged header says, and so short of the checksum.
        return [np.load(io.BytesIO(archive.read(f"{name}.npy"))) for name in names]


def moments_in_parts(path: Path, index: Index, size: int) -> Iterator[NDArray[np.float64]]:
    """Of `size` utterances each, as they are large. Damage shows only when the last are read."""
    rows, row = len(index.placement), np.dtype((index.moments.dtype, index.moments.shape))
    with path.open("rb") as file, _opened(path) as archive:
        info = archive.getinfo("utterance_moments.npy")
        with archive.open(info) as member:
            member.read(info.file_size - rows * row.itemsize)  # the header
            for first in range(0, rows, size):
                yield np.frombuffer(member.read(size * row.itemsize), row, min(size, rows - first))
        # A corpus has gigabytes of them, read once. The next shard's can have their pages.
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, ValueError, KeyError, EOFError, RuntimeError) as error:
        raise damaged(path, f"is damaged ({error})") from None


def read_receipt(path: Path) -> Json:
    try:
        return dict(read_json(path))
    except (ValueError, TypeError):
        raise damaged(path, "is damaged") from None


def read_record(path: Path) -> NDArray[Any] | None:
    """One of the arrays that planning keeps, or None if it is missing or damaged."""
    try:
        return np.load(path)
    except (FileNotFoundError, ValueError, EOFError, TokenError):
        return None
