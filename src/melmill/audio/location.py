"""Where a recording's bytes are."""

import errno
import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from melmill.audio.fingerprint import fingerprint
from melmill.errors import Rejected

_ABSENT = {errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG}
_FORBIDDEN = {errno.EACCES, errno.EPERM}


class Seconds(NamedTuple):
    value: float
    is_guess: bool = False
    """Whether it comes of the size alone, and of no header."""
    rate: int = 0
    """If the value is exact: that of the samples."""

    @classmethod
    def exactly(cls, samples: int, rate: int) -> "Seconds":
        return cls(samples / rate, rate=rate)

    @classmethod
    def parse(cls, text: str) -> "Seconds":
        number, _, rate = text.partition("/")
        return cls.exactly(int(number), int(rate)) if rate else cls(abs(float(text)), "-" in text)

    @property
    def samples(self) -> int:
        return round(self.value * self.rate)

    def __str__(self) -> str:
        if self.rate:
            return f"{self.samples}/{self.rate}"
        return f"{'-' * self.is_guess}{self.value:.3f}"


@dataclass(frozen=True, slots=True)
class Location(ABC):
    text: str
    lhotse_type: ClassVar[str]
    """That of a Lhotse `AudioSource` with this text."""
    is_streamed: ClassVar[bool] = False
    """Whether the bytes are written in order, so that a header can only guess its sizes."""

    def __str__(self) -> str:
        return self.text

    @abstractmethod
    def open(self) -> int:
        """A descriptor of a regular file with the bytes. Raises Rejected."""

    @abstractmethod
    def files(self) -> list[str]:
        """Those whose change means that the audio has changed."""

    def identity(self) -> Any:
        """What decides the samples beside the content of those files. It enters shards' names."""
        return self.text

    def fingerprint(self) -> int:
        """Changes with the content alone. It is 0 if that cannot be opened."""
        return fingerprint(self.files())

    def container(self) -> str | None:
        """The file or object that holds it, among other audio."""
        return None

    def offset(self) -> int:
        """Rises through its container."""
        return 0

    def comes_in_pieces(self) -> bool:
        """Whether reading it means downloading or unpacking, and mostly of its neighbours too."""
        return False

    def held(self) -> object:
        """While the result is kept, opening the audio again costs little."""
        return None

    def seconds(self) -> Seconds | None:
        """Its duration, if that is known without a look at the audio."""
        return None

    def lhotse_opens(self) -> bool:
        return True

    def lhotse_source(self) -> str:
        return self.text


class File(Location):
    """An absolute path."""

    __slots__ = ()
    lhotse_type = "file"

    def open(self) -> int:
        try:
            # Without O_NONBLOCK, a named pipe would wait here for ever.
            return os.open(self.text, os.O_RDONLY | os.O_NONBLOCK)
        except ValueError:
            raise Rejected("missing", f"{self.text!r} cannot be the name of a file") from None
        except OSError as error:
            if error.errno in _ABSENT:
                raise Rejected("missing", f"{self} does not exist") from None
            if error.errno in _FORBIDDEN:
                cause = f"{self} may not be read; check its permissions"
                raise Rejected("unreadable", cause) from None
            raise

    def files(self) -> list[str]:
        return [self.text]

    def identity(self) -> Any:
        return False  # so that a corpus can move

    def lhotse_opens(self) -> bool:
        """Lhotse, and soundfile too, treat some names specially whatever the file holds."""
        path = self.text
        return not (
            path.endswith((".m4a", ".m4b", ".mp4"))
            or path.lower().endswith((".sph", ".raw"))
            or ".tar/" in path
            or (not path.isascii() and any("\ud800" <= letter <= "\udfff" for letter in path))
        )
