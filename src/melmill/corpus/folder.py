"""A tree of audio files."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial

from melmill.audio import Utterance
from melmill.audio.containers.remote import is_url
from melmill.audio.formats import AUDIO_SUFFIXES, LESSER_SUFFIXES, UNREAD_SUFFIXES
from melmill.base import map_requests
from melmill.corpus.account import some
from melmill.corpus.containers import files
from melmill.corpus.folder_labels import FolderLabels, Labels, Lookup, merged, spoken_text
from melmill.corpus.reading import Block, Homebound, Listing, Reading, Watch, printable
from melmill.corpus.supervisions import supervision
from melmill.errors import CorpusError

_NO_LABELS: Labels = supervision(None), None, None
_WHOLE_FILE = None, 0.0, None, None, (), 1.0, None
"""The fields of an `Utterance` from `channel` to `warp`. Keywords would be much slower."""

_Found = tuple[str, str, Labels]
"""An audio file's id and path."""


def read_folder(folder: str, reading: Reading) -> Iterator[Block]:
    blocks = reading.in_blocks(_read_files, _Tree(reading).read(folder))
    if files.is_plain(folder):
        return blocks
    # Only this process knows the archive's members, or has listed the bucket.
    blocks = reading.ahead(placed for block in blocks for placed in block(reading.watch))
    return map(Homebound, blocks) if is_url(folder) else blocks  # any other would list it again


def _read_files(found: list[_Found], watch: Watch) -> Listing:
    transcripts = [labels[2] for _, _, labels in found if labels[2]]
    texts = iter(map_requests(partial(spoken_text, watch=watch), transcripts))
    for name, path, (said, custom, transcript) in found:
        if transcript:
            said = said | {"text": next(texts)}
        labels = said.get("speaker"), None, None, [said], custom, False
        yield Utterance._make((name, files.locate(path), *_WHOLE_FILE, *labels)), path


class _Tree:
    def __init__(self, reading: Reading) -> None:
        self._reading, self._labels = reading, FolderLabels(reading)
        self._unread: Counter[str] = Counter()
        """The extensions of skipped files that may hold audio."""
        self._containers = 0

    def read(self, folder: str) -> Iterator[_Found]:
        hints, account = self._reading.hints, self._reading.account
        account.layouts.append("a folder of audio")
        has_text, unlabelled, heard = False, 0, 0
        for name, path, labels in self._walk(folder, "", frozenset(), ()):
            has_text = has_text or bool(labels[2] or labels[0].get("text"))
            unlabelled, heard = unlabelled + (labels is _NO_LABELS), heard + 1
            if hints.speaker_pattern:
                speaker = _speaker(hints.speaker_pattern, name, path)
                labels = labels[0] | {"speaker": speaker}, *labels[1:]
            yield name.rpartition("/")[2] if hints.short_ids else name, path, labels
        self._labels.finish(has_text, unlabelled)
        if self._containers >= heard > 0:  # fewer are likely to be what the audio came in
            cause = f"{self._containers:,} container(s) were skipped for {heard:,} loose file(s)"
            account.doubts[cause] = "To read them, give a pattern such as `*.tar` as the `path`."
        if self._unread:
            kinds = some(f"{count:,} {suffix}" for suffix, count in self._unread.items())
            account.doubts[f"files that may hold audio were skipped: {kinds}"] = (
                "Convert those without a header to WAV. Name others in a table, and give that as "
                "the source's `path`."
            )

    def _walk(
        self, folder: str, prefix: str, above: frozenset[object], outer: tuple[Lookup, ...]
    ) -> Iterator[_Found]:
        try:
            if (identity := _identity(folder)) in above:
                return  # a link back up the tree
            self._reading.watch(folder)
            entries = files.entries(folder)
        except PermissionError:
            if prefix == "lost+found/":
                return
            raise CorpusError(f"{folder} may not be listed; check its permissions") from None
        names = sorted(entries, key=None if "".join(entries).isascii() else os.fsencode)
        stems = _audio_stems(names)
        within = folder.removesuffix("/") + "/"
        others = {name: within + name.removesuffix("/") for name in names if name not in stems}
        outer = (*self._labels.within(folder, others), *outer)
        lookups = (*self._labels.beside(folder, others), *outer)
        for name in names:
            path = within + name.removesuffix("/")
            if stem := stems.get(name):
                labels = None
                for lookup in lookups:
                    labels = merged(labels, lookup(path, stem))
                yield printable(prefix + stem), path, labels or _NO_LABELS
            elif name[-1] == "/":
                if path != self._reading.output:
                    yield from self._walk(path, prefix + name, above | {identity}, outer)
            elif entries[name]:
                self._reading.watch(path)  # it may lead to a folder once its disk is mounted
        heard = set(stems.values())
        for name, path in others.items():
            if name[-1] != "/" and self._labels.passes_over(path, printable(prefix + name)):
                stem, suffix = os.path.splitext(printable(name))  # noqa: PTH122
                self._reading.account.skipped[suffix.lower() or "without extension"] += 1
                self._containers += bool(files.CONTAINER.search(name))
                if suffix.lower() in UNREAD_SUFFIXES and stem not in heard:
                    self._unread[suffix.lower()] += 1


def _audio_stems(names: list[str]) -> dict[str, str]:
    """Of those that count as audio, by name."""
    stems, lesser = {}, {}
    for name in names:
        stem, dot, suffix = name.rpartition(".")
        if (suffix := dot + suffix.lower()) in AUDIO_SUFFIXES:
            stems[name] = stem
        elif suffix in LESSER_SUFFIXES:
            lesser[name] = stem
    taken = set(stems.values()) if lesser else ()
    return stems | {name: stem for name, stem in lesser.items() if stem not in taken}


def _speaker(pattern: str, name: str, path: str) -> str:
    if (found := re.search(pattern, name)) and found[1]:
        return found[1]
    raise CorpusError(
        f"{path}: `speaker_pattern` finds no speaker in {name!r}; correct the pattern"
    )


def _identity(folder: str) -> object:
    if not files.is_plain(folder):
        return folder
    status = os.stat(folder)  # noqa: PTH116
    return status.st_dev, status.st_ino
