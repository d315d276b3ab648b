"""Decodes FLAC on the device, from the bytes of the files."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from melmill.features.backends.cuda.runtime import Kernel, Launcher
from melmill.features.backends.cuda.spans import Spans, checked, share_out, units
from melmill.features.ragged import Array, Ragged

TILE_BYTES = 16384
TILE_THREADS = 128
FRAME_THREADS = 32  # An hour is only 14,000 frames. On an H100, 64 and 128 are 1% slower.

_CONSTANTS = (("TILE_BYTES", TILE_BYTES), ("FRAME_THREADS", FRAME_THREADS))
KERNELS = _FIND, _LINK, _DECODE = tuple(
    Kernel(Path(__file__).with_suffix(".cu"), name, _CONSTANTS)
    for name in ("find_headers", "link_frames", "decode_frames")
)

_SLOT_WORDS = 5  # The size of `Slot` in flac.cu.
_CHUNK_BYTES = 16  # A span's tiles start at an address aligned to this.
_OUTPUT_ALIGNMENT = 8  # Samples, so that 16-byte stores fit.


def decode(
    data: Array, offsets: ArrayLike, spans: Spans, channels: ArrayLike, launcher: Launcher
) -> tuple[Ragged, Array]:
    """The wanted samples of one channel of each span, and whether each is good. Never waits.

    Span `i`'s bytes, from `begin` to `end` in its file, lie at `data[offsets[i]:]`. The samples
    are int16, scaled to 16 bits, unless some span has more bits than that: then all are float32.
    A span that is damaged, truncated, doubtful or without that channel is not good. Its samples
    are then arbitrary, and the others' are unaffected.
    """
    offset, span, channel = checked(data, offsets, spans, channels)
    length, samples = span["end"] - span["begin"], span["end_sample"] - span["begin_sample"]
    first_tile, tiles = share_out(units(length + _CHUNK_BYTES, TILE_BYTES))
    first_slot, slot_count = share_out(units(samples, span["min_block"]))
    # Whole frames are written; the samples around the wanted ones become gaps in the batch.
    first_output, outputs = share_out(units(samples, _OUTPUT_ALIGNMENT) * _OUTPUT_ALIGNMENT)
    columns = [  # `Span` in flac_header.cuh.
        *(span[field] for field in ("rate", "channels", "bits", "min_block", "max_block")),
        *(offset, length, span["begin_sample"], samples, channel),
        *(first_tile, first_slot, first_output),
    ]
    batch = data, launcher.upload(np.stack(columns, axis=1)), np.int32(len(span))

    narrow, stereo = (span["bits"] <= 16).all(), (span["channels"] == 2).any()
    output = launcher.new((outputs,), np.int16 if narrow else np.float32)
    held = launcher.new((outputs,), np.int32) if stereo else None
    buffers = (output, None, held) if narrow else (None, output, held)
    slots = launcher.new((slot_count, _SLOT_WORDS), np.int32, zeroed=True)
    framed = launcher.new((len(span),), np.int64, zeroed=True)
    ok = launcher.upload((channel >= 0) & (channel < span["channels"]))

    per_slot = -(-slot_count // FRAME_THREADS), FRAME_THREADS
    launcher.launch(_FIND, tiles, TILE_THREADS, *batch, slots)
    launcher.launch(_LINK, *per_slot, *batch, slots, slot_count, framed)
    launcher.launch(_DECODE, *per_slot, *batch, slots, slot_count, framed, *buffers, ok)
    starts = first_output + span["first"] - span["begin_sample"]
    return Ragged(output, starts, span["count"].copy()), ok
