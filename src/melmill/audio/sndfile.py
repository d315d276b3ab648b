"""Decoding with libsndfile."""

import errno
import re

import numpy as np
import soundfile

from melmill.audio.decoder import Decoder, Unsupported, damaged, truncated
from melmill.audio.headers import check_flac_ends
from melmill.audio.sndfile_private import Stream, no_stream_opening
from melmill.audio.source import Source
from melmill.audio.wav import is_placeholder
from melmill.errors import Rejected

_SYSTEM_ERROR = 2
_UNKNOWN_LENGTH = 1 << 62
_SKIP_SAMPLES = 1 << 16
_WIDE = ("PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ALAC_2", "ALAC_3", "DWVW_2", "DWVW_N")
_LOSSY = {"MPEG_LAYER_III": "mp3", "VORBIS": "vorbis", "OPUS": "opus"}
_PLAIN = ("PCM", "FLOAT", "DOUBLE", "ULAW", "ALAW")
_NO_SEEKING = ("GSM", "G72", "NMS_ADPCM", "VOX_ADPCM", "DPCM")
"""soundfile reads these only if told how much, and Lhotse does not tell it."""
_SHORT_DATA = re.compile(r"(?:SSND|data|Data Size|riff) *: (\d+) \(should be (\d+)\)")
_LOSSY_SLACK_SECONDS = 0.1
"""Encoders differ in how they count a lossy stream's padding."""


class SndfileDecoder(Decoder):
    def __init__(self, source: Source, counted: int | None = None) -> None:
        """`counted` is the true length, if it is known better than libsndfile knows it."""
        self._source, self._position = source, 0
        self._file = file = _open(source)
        self.rate, self.channels = file.samplerate, file.channels
        container, coding = file.format, file.subtype
        self._lossy = coding in _LOSSY
        self.codec = "flac" if container == "FLAC" else _LOSSY.get(coding, coding.lower())
        self.dtype = np.float32 if self._lossy or coding.startswith(_WIDE) else np.int16
        if file.frames < _UNKNOWN_LENGTH:
            self.samples = file.frames if counted is None else counted
            self.lhotse_can_load = not coding.startswith(_NO_SEEKING)
            self.seekable = coding.startswith(_PLAIN)
        self._seeks_work = True
        self._end_seen = container != "FLAC" or self.samples is None
        try:
            if counted is not None and file.frames < counted:
                raise Unsupported("it is an MP3 file whose length libsndfile underestimates")
            if container in ("AIFF", "AU", "CAF", "W64"):
                self._check_log()
        except BaseException:
            self.close()
            raise

    def read(self, count: int) -> np.ndarray:
        if self.samples is not None:
            count = min(count, self.samples - self._position)
            if self._position + count < self.samples:
                self._check_end()
        return self._read(count)

    def seek(self, sample: int) -> None:
        self._check_end()
        self._go_to(sample)

    def close(self) -> None:
        self._file.close()

    def _read(self, count: int) -> np.ndarray:
        try:
            block = self._file.read(out=np.empty((count, self.channels), self.dtype))
        except soundfile.LibsndfileError as error:
            raise self._fault(error) from None
        self._position += len(block)
        if len(block) < count:
            self._check_length()
            return block.copy()  # lets go of the unused part
        if self._position == self.samples and self.codec == "flac":
            check_flac_ends(self._source)
        return block

    def _go_to(self, sample: int) -> None:
        if self._seeks_work:
            try:
                self._position = self._file.seek(sample)
                return
            except soundfile.LibsndfileError as error:
                _raise_system_error(self._source, error)
                # Perhaps only the seek table is wrong. Decoding will tell.
                self._seeks_work = False
                self._rewind()
        if sample < self._position:
            self._rewind()
        while self._position < sample:
            self._read(min(sample - self._position, _SKIP_SAMPLES))

    def _rewind(self) -> None:
        self._file.close()
        self._file, self._position = _open(self._source), 0

    def _check_end(self) -> None:
        """Before serving part of a FLAC file, see that all of it is there."""
        if not self._end_seen and self.samples is not None:
            position = self._position
            self._go_to(self.samples - 1)
            self._read(1)
            self._go_to(position)
            self._end_seen = True

    def _check_length(self) -> None:
        slack = _LOSSY_SLACK_SECONDS * self.rate if self._lossy else 0
        if self.samples is not None and self._position < self.samples - slack:
            self._source.check_storage()
            raise truncated(self._source.name, f"{self._position} of {self.samples} samples")

    def _check_log(self) -> None:
        """libsndfile shortens a truncated file's length, and says so only in its log."""
        for declared, present in _SHORT_DATA.findall(self._file.extra_info):
            if int(present) < int(declared) < _UNKNOWN_LENGTH and not is_placeholder(int(declared)):
                raise truncated(self._source.name, f"{present} of {declared} bytes")

    def _fault(self, error: soundfile.LibsndfileError) -> Rejected:
        describe = damaged if self._source.unread(1) else truncated
        _raise_system_error(self._source, error)
        return describe(self._source.name, _wording(error))


def _open(source: Source) -> soundfile.SoundFile:
    try:
        return Stream(source.rewound())
    except soundfile.LibsndfileError:
        pass
    try:  # again, since the first error may have been another thread's
        with no_stream_opening():
            soundfile.SoundFile(source.rewound()).close()
    except soundfile.LibsndfileError as error:
        source.check_storage()
        raise Unsupported(_wording(error)) from None
    raise OSError(errno.EIO, "opened only at the second attempt", source.name)


def _raise_system_error(source: Source, error: soundfile.LibsndfileError) -> None:
    source.check_storage()
    if error.code == _SYSTEM_ERROR:
        raise OSError(errno.EIO, "libsndfile met a system error", source.name)


def _wording(error: soundfile.LibsndfileError) -> str:
    return "libsndfile: " + error.error_string.removeprefix("Error : ").rstrip(".")
