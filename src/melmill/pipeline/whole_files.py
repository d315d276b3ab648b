"""Loads the utterances that are a whole, plain FLAC, WAV or MP3 file, a batch at once.

They may be members of a container. Whatever is in any way unusual is left to `loader`, which
gives the same for these.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from melmill.audio import LOCATIONS, Member, Timeline
from melmill.audio.span import Span
from melmill.base.files import file_name
from melmill.features.backends.numba.files import FILE, FLAC, MP3, WAV, read_files
from melmill.features.types import FeatureType
from melmill.pipeline.clips import CLIP, Clips
from melmill.pipeline.ledger import Ledger
from melmill.pipeline.loader import longest_clip
from melmill.pipeline.members import read_members
from melmill.pipeline.transfers import Transfers
from melmill.store.index import declared_seconds, is_misdeclared
from melmill.store.listing_columns import Columns

_BYTES_PER_VALUE = 1.25  # FLAC takes about 1.1 for a sample of speech
_LEAST_BUFFER, _LARGEST_BUFFER = 1 << 22, 1 << 27


def load_whole_files(
    listed: Columns, options: FeatureType, transfers: Transfers, ledger: Ledger, on_gpu: bool
) -> tuple[list[Clips], int]:
    """Clips of one format each, and how many of `listed` have been looked at."""
    spans = zip(listed["audio"], listed["mark"], listed["start"], listed["duration"], strict=True)
    marks, numbers = listed["mark"], dict[str, int]()
    taken = next((m for m in marks if m is False or issubclass(LOCATIONS[m], Member)), False)
    suffixes = (".flac", ".wav", *[".mp3"] * on_gpu)
    which = np.array(
        [
            numbers.setdefault(path, len(numbers))
            if mark == taken
            and not start
            and duration is None
            and (mark or path[-5:].lower().endswith(suffixes))
            else -1
            for path, mark, start, duration in spans
        ]
    )
    if not numbers:
        return [], len(listed)
    size = int(np.clip(transfers.batch_values * _BYTES_PER_VALUE, _LEAST_BUFFER, _LARGEST_BUFFER))
    data = transfers.staging((size // 16 * 16,), np.uint8)
    kind, most_samples = LOCATIONS[taken], 4 * transfers.batch_values
    if issubclass(kind, Member):
        read = read_members(list(map(kind, numbers)), data, most_samples)
    else:
        read = read_files(list(map(file_name, numbers)), data, most_samples)
    count = int(np.argmax(which >= len(read))) if len(read) < len(numbers) else len(listed)
    files = np.append(read, np.zeros(1, FILE))[which[:count]]
    places = np.flatnonzero(np.isin(files["format"], [FLAC, WAV, *[MP3] * on_gpu]))
    listed, files = listed.select(places.tolist()), files[places]
    table, timelines, fits = _table(listed, files, options)
    _record(listed, files, ledger)
    is_flac, is_wide = files["format"] == FLAC, files["bits"] > 16
    kinds = [
        Clips(table[fits & is_flac & ~is_wide], data, timelines),
        Clips(table[fits & is_flac & is_wide], data, timelines),
        Clips(table[fits & (files["format"] == MP3)], data, timelines),
        Clips(table[fits & (files["format"] == WAV)], data.view(np.int16), timelines),
    ]
    return [clips for clips in kinds if len(clips.table)], count


def _table(
    listed: Columns, files: NDArray[Any], options: FeatureType
) -> tuple[NDArray[Any], list[Timeline], NDArray[np.bool_]]:
    """The clips, their timelines, and which of them need no more than that."""
    table, fits = np.zeros(len(files), CLIP), np.ones(len(files), bool)
    table["row"], table["decoded"], table["length"] = listed["row"], files["total"], files["total"]
    table["channel"] = [channel or 0 for channel in listed["channel"]]
    unit = np.where(files["format"] == WAV, 2, 1)
    table["start"] = (files["place"] + files["begin"]) // unit
    table["size"] = (files["end"] - files["begin"]) // unit
    for name in set(Span._fields) - {"count", "begin_sample"}:
        table["span"][name] = files[name]
    table["span"]["count"] = files["total"]

    numbers: dict[object, int] = {}
    ways = zip(files["rate"].tolist(), listed["speed"], map(str, listed["transforms"]), strict=True)
    table["timeline"] = [numbers.setdefault(way, len(numbers)) for way in ways]
    timelines = []
    for number in numbers.values():
        alike = np.flatnonzero(table["timeline"] == number)
        (entry,), decoded = listed.select(alike[:1]).entries(), table["decoded"][alike]
        timeline = Timeline(entry.utterance, int(files["rate"][alike[0]]), options.sample_rate)
        timelines.append(timeline)
        if timeline.transforms:
            table["length"][alike] = list(map(timeline.recording_length, decoded.tolist()))
        fits[alike] = (decoded <= longest_clip(timeline, options)) & (timeline.gain == 1)
    fits &= (options.num_frames(table["length"]) > 0) & (table["channel"] < files["channels"])
    return table, timelines, fits


def _record(listed: Columns, files: NDArray[Any], ledger: Ledger) -> None:
    """For a row that `loader` takes after all, it writes over this."""
    rows, declared = np.array(listed["row"], int), listed["declared"]
    if any(listed["transforms"]):
        declared = [declared_seconds(entry.utterance) for entry in listed.entries()]
    codecs = np.array([b"", b"flac", b"pcm_16", b"mp3"])[files["format"]]
    located = zip(listed["mark"], listed["audio"], strict=True)
    is_named_well = np.array([LOCATIONS[mark](text).lhotse_opens() for mark, text in located], bool)
    loadable = is_named_well & (files["bits"] % 8 == 0)
    info = files["rate"], files["channels"], files["total"], codecs, loadable
    misdeclared = is_misdeclared(declared, files["total"] / files["rate"])
    ledger.saw(rows, (files["signature"], files["fingerprint"], 0, 0), info, misdeclared)
