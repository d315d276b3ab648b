"""Decodes MP3 on the device, from the bytes of the files. libsndfile is its twin."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from melmill.audio.mp3 import GRANULE, LEAD_GRANULES, RATES
from melmill.features.backends.cuda.mp3 import tables
from melmill.features.backends.cuda.runtime import Kernel, Launcher
from melmill.features.backends.cuda.spans import Spans, checked, share_out, units
from melmill.features.ragged import Array, Ragged

WARP = 32
THREADS = 128
TILE_WARPS = 16  # A granule to each. That many fit into 48 KB of shared memory.

_CONSTANTS = (
    *(("GRANULE", GRANULE), ("LEAD_GRANULES", LEAD_GRANULES), ("TILE_WARPS", TILE_WARPS)),
    *(("FIRST_BITS", tables.FIRST_BITS), ("FURTHER_BITS", tables.FURTHER_BITS)),
)
KERNELS = _FIND, _JOIN, _UNPACK, _SYNTHESIZE = tuple(
    Kernel(Path(__file__).with_name("mp3.cu"), name, _CONSTANTS)
    for name in ("find_frames", "join_main_data", "unpack_granules", "synthesize")
)
_FRAME_WORDS, _SPECTRUM_WORDS = 2, 329  # The sizes of `Place` and `Spectrum`.


def decode(
    data: Array, offsets: ArrayLike, spans: Spans, channels: ArrayLike, launcher: Launcher
) -> tuple[Ragged, Array]:
    """As `flac.decode`. The samples are float32."""
    offset, span, channel = checked(data, offsets, spans, channels)
    length, first = span["end"] - span["begin"], span["first"] - span["begin_sample"]
    frames = (span["end_sample"] - span["begin_sample"]) // span["max_block"]
    rate = np.argmax(span["rate"][:, None] == RATES, axis=1)
    wanted = units(first + span["count"], GRANULE) - first // GRANULE
    granules = wanted + LEAD_GRANULES

    first_main, main_bytes = share_out(length)
    first_place, place_count = share_out(frames + 1)
    first_granule, granule_count = share_out(granules)
    first_spectrum, spectrum_count = share_out(granules * span["channels"])
    first_tile, tiles = share_out(units(wanted, TILE_WARPS - LEAD_GRANULES))
    first_output, outputs = share_out(span["count"])
    columns = [  # `Span` in frame.cuh.
        *(offset, length, frames, rate, span["channels"], channel, first, span["count"]),
        *(first_main, first_place, first_granule, first_spectrum, first_tile, first_output),
    ]
    ok = launcher.upload((channel >= 0) & (channel < span["channels"]))
    batch = launcher.upload(np.stack(columns, axis=1)), np.int32(len(span)), ok
    known = launcher.table(tables.packed)
    places = launcher.new((place_count, _FRAME_WORDS), np.int32)
    main = launcher.new((main_bytes,), np.uint8)
    spectra = launcher.new((spectrum_count, _SPECTRUM_WORDS), np.int32)
    output = launcher.new((outputs,), np.float32)

    def launch(kernel: Kernel, threads: int, *arguments: Array) -> None:
        launcher.launch(kernel, -(-threads // THREADS), THREADS, *batch, *arguments)

    launch(_FIND, WARP * len(span), known, data, places)
    launch(_JOIN, WARP * place_count, data, places, place_count, main)
    launch(_UNPACK, granule_count, known, data, places, main, granule_count, spectra)
    launcher.launch(_SYNTHESIZE, tiles, WARP * TILE_WARPS, *batch, known, spectra, output)
    return Ragged(output, first_output, span["count"].copy()), ok
