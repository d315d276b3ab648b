"""Takes stock of the corpus. Nothing is written to the output until `save`."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from melmill.errors import ConfigError
from melmill.files import atomic, digest, write_bytes
from melmill.fingerprint import MODULUS, signature
from melmill.layout import Layout
from melmill.parallel import map_in_processes
from melmill.plan import Group, Inventory
from melmill.planning.dealing import deal
from melmill.planning.revision import is_within_reach, revise
from melmill.planning.survey import Survey
from melmill.records import Utterance
from melmill.settings import Settings
from melmill.store.index import read_record
from melmill.store.listing import listing_name, read_listing
from melmill.version import __version__


class Stocktaking:
    """Reads the corpus, unless sizes and times show that nothing has changed since `previous`."""

    def __init__(
        self, settings: Settings, layout: Layout, previous: Inventory | None, workers: int
    ) -> None:
        self._settings, self._layout, self._workers = settings, layout, workers
        self._previous = previous.groups if previous else []
        self._members: list[tuple[Group, Survey, NDArray[np.int64]]] = []
        self._records: dict[str, NDArray[Any]] = {}
        self._watched: dict[str, int] = {}
        corpus = settings.to_json()["corpus"]
        request = digest(
            list(corpus.items()), settings.allow_commands, str(Path.cwd()), __version__
        )
        if previous and previous.request == request and self._is_unchanged(previous):
            self.inventory = previous
            return
        filtered = {split: self._survey(split).filtered for split in settings.corpus}
        self.inventory = Inventory(
            groups=[group for group, _, _ in self._members],
            filtered=filtered,
            request=request,
            watched=digest(list(self._watched)),
            signature=sum(self._watched.values()) % MODULUS,
        )

    def save(self) -> None:
        if not self._members:
            return
        watched = b"".join(os.fsencode(path) + b"\0" for path in self._watched)
        write_bytes(self._layout.listing(self.inventory.watched, "paths"), watched)
        saved = set(self._previous)
        for group, survey, members in self._members:
            if group not in saved or not self._is_listed(group):
                self._save_listing(group, survey, survey.table[members])
        for audio, record in self._records.items():
            with atomic(self._layout.fingerprints(audio)) as file:
                np.save(file, record)
        self._members.clear()

    def _is_listed(self, group: Group) -> bool:
        suffixes = "jsonl", "paths", "ids.npy"
        return all(self._layout.listing(group.listing, suffix).exists() for suffix in suffixes)

    def _is_unchanged(self, previous: Inventory) -> bool:
        expected = {previous.watched: previous.signature}
        expected |= {group.listing: group.signature for group in previous.groups}
        files = [self._layout.listing(name, "paths") for name in expected]
        if not (files[0].exists() and all(map(self._is_listed, previous.groups))):
            return False
        found = map_in_processes(_signature_of_listed, files, self._workers)
        same = all(a == b for a, b in zip(found, expected.values(), strict=True))
        return same and not any(map(self._has_more_audio, previous.groups))

    def _has_more_audio(self, group: Group) -> bool:
        def utterances(rows: list[int]) -> list[Utterance]:
            entries = read_listing(self._layout.listing(group.listing), set(rows))
            return [entry.utterance for entry in entries]

        return is_within_reach(self._layout, group.audio, utterances)

    def _watch(self, path: str) -> None:
        if path not in self._watched:
            self._watched[path] = signature([path])

    def _survey(self, split: str) -> Survey:
        survey = Survey(self._settings, split, self._watch, self._workers)
        table = survey.table
        previous = [group for group in self._previous if group.split == split]
        revisions = {group.spans: group.audio for group in previous}
        id_files = (self._layout.listing(group.listing, "ids.npy") for group in previous)
        old_ids = [ids for ids in map(read_record, id_files) if ids is not None]
        shards = deal(table, old_ids, self._settings.shard_hours * 3600)

        names, tokens = [], np.empty(len(table), np.uint64)
        for members in shards:
            rows = table[members]
            spans = digest(split, _digest(rows["span"]))
            audio = revisions.get(spans, spans)
            audio, record = revise(self._layout, audio, survey, rows, self._workers)
            if record is not None:
                self._records[audio] = record
            names.append((spans, audio))
            tokens[members] = rows["span"] * np.uint64(int(audio, 16) | 1)
        company = _speaker_totals(table, tokens)

        for members, (spans, audio) in zip(shards, names, strict=True):
            rows = table[members]
            group = Group(
                split=split,
                utterances=len(rows),
                seconds=round(float(rows["seconds"].sum()), 3),
                spans=spans,
                audio=audio,
                listing=listing_name(split, rows["line"]),
                speakers=_digest(company[members]),
                named_speakers=int(np.count_nonzero(rows["speaker"])),
                signature=int(rows["signature"].sum()),
            )
            self._members.append((group, survey, members))
        return survey

    def _save_listing(self, group: Group, survey: Survey, rows: NDArray[Any]) -> None:
        with (
            atomic(self._layout.listing(group.listing)) as lines,
            atomic(self._layout.listing(group.listing, "paths")) as files,
            atomic(self._layout.listing(group.listing, "ids.npy")) as ids,
        ):
            np.save(ids, rows["id"])
            for line, paths in survey.texts(rows):
                lines.write(line)
                files.write(paths)


def check_speakers(settings: Settings, inventory: Inventory) -> None:
    groups = inventory.groups
    if settings.needs_speaker_stats and groups and not any(g.named_speakers for g in groups):
        raise ConfigError(
            "The CMVN options ask for speakers, but the corpus names none. Give them in utt2spk, "
            "a `speaker` column or the supervisions, or choose options that do without."
        )


def _digest(column: NDArray[np.uint64]) -> str:
    return xxh3_64_hexdigest(column.astype("<u8").tobytes())


def _speaker_totals(table: NDArray[Any], tokens: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """For each utterance, the sum of `tokens` over all of its speaker's."""
    keys = np.where(table["speaker"] == 0, ~table["id"], table["speaker"])
    speakers, speaker = np.unique(keys, return_inverse=True)
    totals = np.zeros(len(speakers), np.uint64)
    np.add.at(totals, speaker, tokens)
    return totals[speaker]


def _signature_of_listed(file: Path) -> int:
    return signature(file.read_bytes().split(b"\0")[:-1])
