"""All that melmill takes from soundfile beyond its public interface."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import soundfile

_MOST_AT_ONCE = 64
_opening, _clearing = threading.Semaphore(_MOST_AT_ONCE), threading.Lock()


class Stream(soundfile.SoundFile):  # type: ignore[misc]
    # soundfile opens one file at a time, only to keep the wording of errors apart.
    _sf_error_lock = _opening

    def seekable(self) -> bool:
        """Or soundfile seeks after every read: slow in FLAC, audible in MP3, fatal in a stream."""
        return False


@contextmanager
def no_stream_opening() -> Iterator[None]:
    """libsndfile has one error for the whole process, and every opening resets it."""
    with _clearing, ExitStack() as turns:
        for _ in range(_MOST_AT_ONCE):
            turns.enter_context(_opening)
        yield
