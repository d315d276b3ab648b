"""Reads a split into a table of numbers in memory, and its text into a temporary file."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from melmill.audio import Utterance
from melmill.audio.fingerprint import signature
from melmill.base import chunked, map_in_processes, text_bytes
from melmill.base.files import file_name
from melmill.config import Settings, Source
from melmill.corpus import is_audio_folder, read_corpus
from melmill.errors import ConfigError, CorpusError
from melmill.store import listing
from melmill.workflow.planning.cutting import cut_up

ROW = np.dtype(
    [
        ("id", "u8"),  # This and the next four are hashes.
        ("recording", "u8"),
        ("speaker", "u8"),  # 0: none
        ("span", "u8"),  # all that decides the features, other than the audio and the options
        ("line", "u8"),
        ("signature", "u8"),
        ("start", "f8"),
        ("seconds", "f8"),
        ("warp", "f8"),  # NaN: none
        ("ordinal", "i8"),  # which of the reader's utterances it came of
        ("offset", "i8"),  # of its line in the temporary file; its paths follow that
        ("line_bytes", "i4"),
        ("path_bytes", "i4"),
    ]
)
_UTTERANCES_PER_TASK = 2000

Filtered = dict[str, tuple[int, float]]


class SplitTable:
    def __init__(
        self, settings: Settings, split: str, watch: Callable[[str], None], workers: int
    ) -> None:
        self._settings, self._split = settings, split
        self._text = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the table
        self.filtered: Filtered = {}
        path = settings.corpus[split].location.get("path")
        self.is_tree = bool(path and is_audio_folder(path))
        """Whether the utterances are whatever files lie in a folder."""
        tables, ordinal = [np.empty(0, ROW)], 0
        tasks = chunked((u for u, _ in self._read(watch)), _UTTERANCES_PER_TASK)
        tabulate = partial(_tabulate, settings.corpus[split])
        for table, text, filtered, unused in map_in_processes(tabulate, tasks, workers):
            table["ordinal"] += ordinal
            table["offset"] += self._text.tell()
            ordinal += _UTTERANCES_PER_TASK
            tables.append(table)
            self._text.write(text)
            self._text.flush()
            for path in unused:
                watch(path)  # at another length, it might pass the filters
            for reason, seconds in filtered.items():
                count, total = self.filtered.get(reason, (0, 0.0))
                self.filtered[reason] = count + len(seconds), total + sum(seconds)
        self.rows = np.concatenate(tables)
        self._by_id = np.argsort(self.rows["id"], kind="stable")
        self._sorted_ids = self.rows["id"][self._by_id]
        self._check()

    def rows_of(self, ids: NDArray[np.uint64]) -> NDArray[np.int64]:
        """Where each is in the table, or -1."""
        at = np.searchsorted(self._sorted_ids, ids).clip(max=len(self.rows) - 1)
        return np.where(self._sorted_ids[at] == ids, self._by_id[at], -1)

    def files(self, row: int) -> list[bytes]:
        ((_, paths),) = self.texts(self.rows[[row]])
        return listing.decode_paths(paths)[0]

    def texts(self, rows: NDArray[Any]) -> Iterator[tuple[bytes, bytes]]:
        """For each of `rows`, its line for a listing, and its encoded files."""
        descriptor = self._text.fileno()
        for offset, line, paths in rows[["offset", "line_bytes", "path_bytes"]].tolist():
            text = os.pread(descriptor, line + paths, offset)
            yield text[:line], text[line:]

    def utterances(self, rows: NDArray[Any]) -> list[Utterance]:
        return [listing.decode(0, line).utterance for line, _ in self.texts(rows)]

    def _read(self, watch: Callable[[str], None]) -> Iterator[tuple[Utterance, str]]:
        location = self._settings.corpus[self._split].location
        return read_corpus(location, watch, self._settings.allow_commands)

    def _place(self, row: NDArray[Any]) -> str:
        """Found by reading again, which spares every sound corpus from remembering places."""
        return next(islice(self._read(lambda _: None), int(row["ordinal"]), None))[1]

    def _check(self) -> None:
        if not len(self.rows):
            raise CorpusError(
                f"Nothing is left of the split '{self._split}'. "
                "Check its source, per_supervision, and min_duration and max_duration (in seconds)."
            )
        for at in np.flatnonzero(np.diff(self._sorted_ids) == 0):
            rows = self.rows[self._by_id[at : at + 2]]
            one, other = self.utterances(rows)
            if one.id == other.id:
                raise CorpusError(
                    f"The id '{one.id}' occurs twice in the split '{self._split}': in "
                    f"{self._place(rows[0])} and in {self._place(rows[1])}. Rename or remove one."
                )
        warped = self.rows[~np.isnan(self.rows["warp"])]
        for warp, at in zip(*np.unique(warped["warp"], return_index=True), strict=True):
            try:
                self._settings.features.mel_bank(float(warp))
            except ConfigError as error:
                place = self._place(warped[at])
                raise CorpusError(f"The VTLN factor {warp} of {place}: {error}") from None


def _hash(text: str) -> int:
    return xxh3_64_intdigest(text_bytes(text))


def _tabulate(
    source: Source, listed: list[Utterance]
) -> tuple[NDArray[Any], bytearray, dict[str, list[float]], list[str]]:
    rows, text, filtered, unused = [], bytearray(), defaultdict(list), set()
    audio = None
    for ordinal, whole in enumerate(listed):
        if whole.audio != audio:
            audio, files = whole.audio, whole.audio.files()
            recording, signed = _hash(audio.text), signature(files)
            paths = listing.encode_paths(map(file_name, files))
        for u, seconds, dropped in cut_up(whole, source):
            if dropped:
                filtered[dropped].append(seconds)
                unused.update(files)
                continue
            line = listing.encode(seconds, u)
            transforms = [(kind, float(value)) for kind, value in u.transforms]
            identity = u.audio.identity()
            span = u.id, identity, u.channel, u.start, u.duration, transforms, u.speed, u.warp
            speaker = 0 if u.speaker is None else _hash(u.speaker)
            hashes = _hash(u.id), recording, speaker, _hash(ascii(span)), xxh3_64_intdigest(line)
            place = ordinal, len(text), len(line), len(paths)
            rows.append((*hashes, signed, u.start, seconds, u.warp or np.nan, *place))
            text += line + paths
    return np.array(rows, ROW), text, filtered, sorted(unused)
