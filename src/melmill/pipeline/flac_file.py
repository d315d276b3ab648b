"""Takes from a FLAC file the frames that melmill's own decoders need."""

import os
from contextlib import ExitStack

from melmill.audio import AudioInfo, File, Location, Member, probe
from melmill.audio.flac import stream as flac_stream
from melmill.audio.flac.seek import locate
from melmill.audio.limits import MAX_RATE, MIN_RATE
from melmill.audio.recording import flac_info
from melmill.audio.span import Frames
from melmill.errors import Rejected

_SMALL_FILE_BYTES = 1 << 24


class FlacFile:
    """Anything doubtful about it is left to the libraries, which know how to refuse."""

    def __init__(self, path: Location, descriptor: int) -> None:
        self._path, self.descriptor = path, descriptor
        self._size = os.fstat(descriptor).st_size
        self.content = None
        if self._size <= _SMALL_FILE_BYTES:
            self.content = os.pread(descriptor, self._size, 0)
            stream = flac_stream.parse_header(self.content)
        else:
            stream = flac_stream.read_header(descriptor)
        if stream is None or not MIN_RATE <= stream.rate <= MAX_RATE:
            raise ValueError(f"{path} is one for the libraries")
        self.stream = stream
        self.info: AudioInfo | None = None
        self._refused = False

    @classmethod
    def open(cls, path: Location, stack: ExitStack) -> "FlacFile | None":
        is_named = isinstance(path, File) and path.text.lower().endswith(".flac")
        if not (is_named or isinstance(path, Member)):  # a member may have no name
            return None
        try:
            descriptor = path.open()
            stack.callback(os.close, descriptor)
            return cls(path, descriptor)
        except (ValueError, Rejected):
            return None
        except OSError:
            if not is_named:  # it has been tried often enough
                raise
            return None

    def frames(self, channel: int, first: int, count: int) -> Frames | None:
        if self.content and first == 0 and count >= self.stream.total:
            span = flac_stream.whole(self.stream, self._size)
            self.info = flac_info(self._path, self.stream)
        elif self._passes_probe():
            span = locate(self.descriptor, self.stream, self._size, first, count)
        else:
            return None
        if span is None or channel >= span.channels:
            return None
        if self.content:
            return Frames(memoryview(self.content)[span.begin : span.end], span, channel)
        frames = os.pread(self.descriptor, span.end - span.begin, span.begin)
        return (
            Frames(memoryview(frames), span, channel)
            if len(frames) == span.end - span.begin
            else None
        )

    def _passes_probe(self) -> bool:
        """It finds a missing end, which may take as long as decoding the file."""
        if not (self.info or self._refused):
            try:
                self.info = probe(self._path)
            except Rejected:
                self._refused = True
        return not self._refused
