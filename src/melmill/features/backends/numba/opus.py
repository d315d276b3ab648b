"""Feeds libopus an Ogg file's packets (RFC 7845), without the GIL. `SndfileDecoder` is its twin."""

import ctypes
import struct
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numba.types import ExternalFunction, int64, intc, voidptr

from melmill.audio import ogg
from melmill.audio.decoder import Decoder, Unsupported, damaged
from melmill.audio.pyav_private import libopus
from melmill.audio.source import Source
from melmill.features.backends.numba.compiler import Array, array, compiled

LARGEST_FILE = 1 << 27  # 9 hours at 32 kb/s. Its packets are held in memory.

_HEAD = struct.Struct("<8s2xH4xhB")  # mark, samples to skip, gain, mapping of channels
_HEADER_PACKETS, _FULL_RATE, _LONGEST_PACKET_SECONDS = 2, 48000, 0.12

_library: Any = libopus()


def _external(name: str, *arguments: Any) -> Any:
    llvm.add_symbol(name, ctypes.cast(getattr(_library, name), ctypes.c_void_p).value)
    return ExternalFunction(name, intc(*arguments))


_samples_in = _external("opus_packet_get_nb_samples", voidptr, intc, intc)
_decode_packet = _external("opus_decode_float", voidptr, voidptr, intc, voidptr, intc, intc)


class OpusDecoder(Decoder):
    """Takes a plain file that libsndfile has opened, and keeps that one's figures."""

    codec, dtype = "opus", np.float32

    def __init__(self, source: Source, opened: Decoder) -> None:
        if source.size > LARGEST_FILE or not opened.samples:
            raise Unsupported("it is too long, or empty")
        self.rate, self.channels, self.samples = opened.rate, opened.channels, opened.samples
        self.lhotse_can_load, self._name = opened.lhotse_can_load, source.name
        content, bounds = ogg.packets(source.read(0, source.size))
        mark, skipped, gain, mapping = _HEAD.unpack_from(content)
        if (mark, gain, mapping) != (b"OpusHead", 0, 0):
            raise Unsupported("it has a gain, or a mapping of channels")
        self._content, self._bounds = np.frombuffer(content, np.uint8), bounds[_HEADER_PACKETS:]
        counts = np.zeros(len(self._bounds), np.int64)
        _count(self._content, self._bounds, self.rate, counts[1:])
        self._starts = counts.cumsum() - skipped * self.rate // _FULL_RATE
        """Each packet's first sample, and then the end of the last."""
        padding = self._starts[-1] - self.samples
        if (counts[1:] <= 0).any() or not 0 <= padding < _LONGEST_PACKET_SECONDS * self.rate:
            raise Unsupported("its packets do not add up to its length")
        self._state = np.zeros(_library.opus_decoder_get_size(self.channels), np.uint8)
        _library.opus_decoder_init(self._state.ctypes, self.rate, self.channels)
        self._packet = self._position = 0
        self._decoded = np.empty((0, self.channels), np.float32)
        """The samples that end where `_packet` begins."""

    def read(self, count: int) -> Array:
        assert self.samples is not None
        if self._position == self.samples:
            return self._decoded[:0]
        stop = min(self._position + count, self.samples)
        if self._position >= self._starts[self._packet]:
            self._decode_until(int(self._starts.searchsorted(stop)))
        first = self._starts[self._packet] - len(self._decoded)
        block = self._decoded[self._position - first : stop - first]
        self._position += len(block)
        return block

    def close(self) -> None:
        """It holds only memory."""

    def _decode_until(self, packet: int) -> None:
        some = slice(self._packet, packet + 1)
        starts, done = self._starts[some] - self._starts[self._packet], np.zeros(1, np.int64)
        self._decoded = np.empty((starts[-1], self.channels), np.float32)
        _decode(self._state, self._content, self._bounds[some], starts, self._decoded, done)
        self._packet += int(done[0])
        if self._packet < packet:
            raise damaged(self._name, f"libopus refuses its packet {self._packet}")


@compiled(array("uint8"), array("int64"), int64, array("int64", writable=True))
def _count(content: Array, bounds: Array, rate: int, counts: Array) -> None:
    for at in range(len(counts)):
        counts[at] = _samples_in(content[bounds[at] :].ctypes, bounds[at + 1] - bounds[at], rate)


@compiled(
    array("uint8", writable=True),
    array("uint8"),
    array("int64"),
    array("int64"),
    array("float32", 2, writable=True),
    array("int64", writable=True),
)
def _decode(
    state: Array, content: Array, bounds: Array, starts: Array, samples: Array, done: Array
) -> None:
    for at in range(len(bounds) - 1):
        packet, size = content[bounds[at] :].ctypes, bounds[at + 1] - bounds[at]
        place, count = samples[starts[at] :].ctypes, starts[at + 1] - starts[at]
        if _decode_packet(state.ctypes, packet, size, place, count, 0) != count:
            return
        done[0] += 1
