"""Opens a recording whose samples are to become features, with the quickest decoder for it."""

from contextlib import suppress

from melmill.audio import Location, Recording
from melmill.audio.decoder import Decoder, Unsupported
from melmill.audio.formats import open_decoder
from melmill.audio.pyav_private import libopus
from melmill.audio.sndfile import SndfileDecoder
from melmill.audio.source import Source


def open_recording(location: Location) -> Recording:
    return Recording(location, _quickest)


def _quickest(source: Source) -> Decoder:
    """The libopus in soundfile's wheel takes over twice as long as PyAV's, for the same samples."""
    opened = open_decoder(source)
    if opened.codec == "opus" and isinstance(opened, SndfileDecoder) and libopus():
        from melmill.features.backends.numba.opus import OpusDecoder

        with suppress(Unsupported):
            quicker = OpusDecoder(source, opened)
            opened.close()
            return quicker
    return opened
