"""What online CMVN carries from one utterance of a speaker to the next."""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from melmill.base import write_bytes
from melmill.errors import ConfigError, require
from melmill.library.arguments import PathLike, as_floats, as_path
from melmill.store import kaldi_matrix

_FILE = (
    b"\0B<OnlineCmvnState> <SpeakerCmvnStats> %b<GlobalCmvnStats> %b<FrozenState> %b"
    b"</OnlineCmvnState> "
)
_BINARY = b"\0B"
"""Opens a file once, not each matrix in it."""


@dataclass(frozen=True, eq=False)
class CmvnState:
    """Kaldi's OnlineCmvnState. Each (2, dim + 1) matrix has sums and a count above sums of squares.

    >>> melmill.CmvnState([[6, 3], [14, 0]]).save("results/speaker.state")
    >>> melmill.CmvnState.load("results/speaker.state").global_stats.tolist()
    [[6.0, 3.0], [14.0, 0.0]]
    """

    global_stats: NDArray[np.float64]
    speaker_stats: NDArray[np.float64] | None = None
    """Of the speaker's frames so far."""

    def __post_init__(self) -> None:
        overall = _checked(self.global_stats, "global_stats")
        require(overall[0, -1] >= 1, "global_stats counts no frames, so it has no mean.")
        object.__setattr__(self, "global_stats", overall)
        if self.speaker_stats is not None:
            speaker = _checked(self.speaker_stats, "speaker_stats")
            require(
                speaker.shape == overall.shape,
                f"speaker_stats has shape {speaker.shape}, but global_stats has {overall.shape}.",
            )
            object.__setattr__(self, "speaker_stats", speaker)

    def save(self, path: PathLike) -> None:
        """In Kaldi's binary format."""
        nothing = np.zeros((0, 0))
        speaker = nothing if self.speaker_stats is None else self.speaker_stats
        matrices = map(kaldi_matrix.to_binary, (speaker, self.global_stats, nothing))
        write_bytes(as_path("path", path), _FILE % tuple(m.removeprefix(_BINARY) for m in matrices))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """From Kaldi's binary format."""
        file = as_path("path", path)
        try:
            parts = re.fullmatch(_FILE % ((b"(.*)",) * 3), file.read_bytes(), re.DOTALL)
            if parts is None:
                raise ValueError("it is no binary OnlineCmvnState")
            speaker, overall, frozen = (kaldi_matrix.parse(_BINARY + p) for p in parts.groups())
            if frozen.size:
                raise ValueError("it is frozen, which melmill does not support")
            return cls(overall, speaker if speaker.size else None)
        except (OSError, ValueError) as error:
            raise ConfigError(
                f"{path} cannot be read: {error}. Name a file that CmvnState.save wrote."
            ) from None


def _checked(stats: Any, name: str) -> NDArray[np.float64]:
    """A copy, so that a state never changes."""
    matrix = as_floats(name, stats.tolist() if hasattr(stats, "tolist") else stats)
    require(
        matrix.ndim == 2 and matrix.shape[0] == 2 and matrix.shape[1] > 1,
        f"{name} has shape {matrix.shape}, but Kaldi's statistics have (2, dim + 1).",
    )
    require(
        bool(np.isfinite(matrix).all() and matrix[0, -1] >= 0),
        f"{name} is not finite, or counts fewer than no frames.",
    )
    return matrix
