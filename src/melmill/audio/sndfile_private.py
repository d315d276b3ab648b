"""All that melmill takes from soundfile beyond its public interface."""

from contextlib import nullcontext

import soundfile


class Stream(soundfile.SoundFile):  # type: ignore[misc]
    # soundfile opens one file at a time, only to keep the wording of errors apart.
    _sf_error_lock = nullcontext()

    def seekable(self) -> bool:
        """Or soundfile seeks after every read: slow in FLAC, audible in MP3, fatal in a stream."""
        return False
