"""What every decoder offers."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from melmill.errors import Rejected


class AudioInfo(NamedTuple):
    rate: int
    channels: int
    samples: int
    codec: str
    lhotse_can_load: bool
    """Whether stock Lhotse, with soundfile alone, loads the audio with these figures."""


class Unsupported(Exception):
    """This decoder cannot read the file, though another may."""


class Decoder(ABC):
    rate: int
    channels: int
    codec: str
    dtype: type[np.int16] | type[np.float32]
    samples: int | None = None
    """The length, where the header can be trusted."""
    lhotse_can_load = False
    """Whether libsndfile, left to itself, reads the same samples."""
    seekable = False
    """Whether `seek` lands on any sample exactly."""
    compressed = True
    """Whether decoded samples are worth keeping, rather than reading again."""

    @abstractmethod
    def read(self, count: int) -> np.ndarray:
        """Up to `count` further samples, as (samples, channels). Empty only at the end."""

    def seek(self, sample: int) -> None:
        raise NotImplementedError

    @abstractmethod
    def close(self) -> None: ...


def truncated(name: str, evidence: str) -> Rejected:
    return Rejected("truncated", f"{name} is cut short ({evidence}); copy or download it again")


def damaged(name: str, evidence: str) -> Rejected:
    return Rejected("unreadable", f"{name} is damaged ({evidence}); copy or download it again")
