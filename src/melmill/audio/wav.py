"""WAV and RF64: where the samples really end, and plain PCM read straight from the file."""

import os
import struct
from typing import NamedTuple

import numpy as np

from melmill.audio.decoder import Decoder, Unsupported, damaged, truncated
from melmill.audio.source import Source

_INTEGER, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_CODECS = {
    (_INTEGER, 1): "pcm_u8",
    (_INTEGER, 2): "pcm_16",
    (_INTEGER, 3): "pcm_24",
    (_INTEGER, 4): "pcm_32",
    (_FLOAT, 4): "float",
    (_FLOAT, 8): "double",
}
_MAX_CHUNKS = 1000
_WRAP = 1 << 32
_PIPE_ERROR = 0.01
"""A program that writes to a pipe must predict its length, and may be off by this share."""


class WavHeader(NamedTuple):
    codec: str | None
    """None unless the samples are plain PCM."""
    rate: int
    channels: int
    block: int
    """Bytes for one sample of every channel."""
    offset: int
    size: int
    declared_size: int


def is_wav(head: bytes) -> bool:
    return head[:4] in (b"RIFF", b"RF64", b"BW64") and head[8:12] == b"WAVE"


def is_placeholder(size: int) -> bool:
    """Programs that cannot go back to write the size put one near 2 or 4 GiB."""
    return 0x7F000000 <= size <= 0x80000000 or _WRAP - (1 << 16) <= size < _WRAP


def read_wav_header(source: Source) -> WavHeader:
    offset, layout, long_size = 12, b"", None
    for _ in range(_MAX_CHUNKS):
        chunk = source.read(offset, 8)
        if len(chunk) < 8:
            if offset > source.size and int.from_bytes(source.head[4:8], "little") < source.size:
                break
            raise truncated(source.name, "it ends within its header")
        kind, size = struct.unpack("<4sI", chunk)
        offset += 8
        if kind == b"fmt ":
            layout = source.read(offset, min(size, 40))
        elif kind == b"ds64":
            long_size = int.from_bytes(source.read(offset + 8, 8), "little")
        elif kind == b"data" and len(layout) >= 16:
            declared = size if long_size is None else long_size
            tag, channels, rate, _, block, bits = struct.unpack_from("<HHIIHH", layout)
            if tag == _EXTENSIBLE:
                tag = int.from_bytes(layout[24:26], "little")
            width = (bits + 7) // 8
            codec = _CODECS.get((tag, width)) if block == width * channels > 0 else None
            size = _true_size(source, offset, declared)
            return WavHeader(codec, rate, channels, block, offset, size, declared)
        offset += size + size % 2
    raise Unsupported("its WAV chunks are malformed")


def _true_size(source: Source, offset: int, declared: int) -> int:
    present = source.size - offset
    if declared == 0:
        metadata_follows = source.read(offset, 4) in (b"LIST", b"id3 ", b"ID3 ", b"cue ", b"JUNK")
        return 0 if metadata_follows else present
    if declared <= present:
        if is_placeholder(declared) and present - declared > 1 << 20:
            return present
        return declared + (present - declared) // _WRAP * _WRAP  # the field overflows at 4 GiB
    header_counted = declared in (source.size, source.size - 8)
    mispredicted = source.location.is_streamed and declared - present <= _PIPE_ERROR * declared
    if is_placeholder(declared) or header_counted or mispredicted:
        return present
    raise truncated(source.name, f"{present} of {declared} bytes of samples")


class PcmDecoder(Decoder):
    samples: int
    seekable = True
    compressed = False

    def __init__(self, source: Source, header: WavHeader) -> None:
        assert header.codec
        self._source, self._header, self._position = source, header, 0
        self.rate, self.channels, self.codec = header.rate, header.channels, header.codec
        self.dtype = np.int16 if self.codec in ("pcm_u8", "pcm_16") else np.float32
        self.samples = header.size // header.block
        self.lhotse_can_load = header.size <= header.declared_size and source.head[:4] != b"BW64"

    def read(self, count: int) -> np.ndarray:
        count = min(count, self.samples - self._position)
        data = np.empty(count * self._header.block, np.uint8)
        offset = self._header.offset + self._position * self._header.block
        filled = 0
        while filled < len(data):
            received = os.preadv(self._source.fd, [data[filled:].data], offset + filled)
            if not received:
                raise damaged(self._source.name, "it shrank while it was read")
            filled += received
        self._position += count
        return _convert(data, self.codec).reshape(count, self.channels)

    def seek(self, sample: int) -> None:
        self._position = sample

    def close(self) -> None:
        """The source owns the file."""


def _convert(data: np.ndarray, codec: str) -> np.ndarray:
    if codec == "pcm_16":
        return data.view("<i2")
    if codec == "pcm_u8":
        return (data.astype(np.int16) - 128) * 256
    if codec == "float":
        return data.view("<f4")
    if codec == "double":
        with np.errstate(over="ignore", invalid="ignore"):  # the amplitude check reports these
            return data.view("<f8").astype(np.float32)
    if codec == "pcm_24":
        # Overlapping words, each with a stray low byte from the sample before.
        padded = np.concatenate([np.zeros(1, np.uint8), data])
        words = np.ndarray(len(data) // 3, "<i4", padded, strides=(3,)) & ~0xFF
    else:
        words = data.view("<i4")
    return np.multiply(words, np.float32(2.0**-31), dtype=np.float32)
