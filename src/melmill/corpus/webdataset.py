"""Archives of samples, as WebDataset and WeNet write them: audio, with labels under its key."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import partial

from melmill.audio import Lost
from melmill.audio.formats import is_audio_name
from melmill.base import Json
from melmill.corpus.containers import files
from melmill.corpus.containers.archive import Archive
from melmill.corpus.entries import Entries
from melmill.corpus.layouts import ListingLayout
from melmill.corpus.objects import read_located
from melmill.corpus.reading import PLACE, Block, Reading, printable
from melmill.corpus.rows import Located
from melmill.corpus.text import BLANK, read_lines, trimmed
from melmill.errors import CorpusError, Rejected

_KEY, _AUDIO = "__key__", "__audio__"
_LABEL_SUFFIXES = ".json", ".txt", ".cls"
_HIDDEN = re.compile(r"(^|/)\.(?!\./)|^__[^/]*__(/|$)")
_LAYOUT = ListingLayout("samples in an archive", crops=False)


def has_samples(archive: Archive, needs_json: bool, has_columns: bool) -> bool:
    """Otherwise it holds a tree, with other kinds of labels."""
    audio, labels = _grouped(archive)
    fields = {field for key in set(audio.values()) for field in labels.get(key, ())}
    if "json" in fields or needs_json:
        return "json" in fields
    if has_columns and fields and all(labels.get(key) for key in audio.values()):
        return True
    explained = len(audio) + sum("txt" in labels.get(key, ()) for key in set(audio.values()))
    return explained == sum(map(_is_shown, archive.members))


def read_samples(path: str, reading: Reading, survey: bool) -> Iterator[Block]:
    reading.refuse(f"{path}, whose labels are JSON", "short_ids", "speaker_pattern")
    reading.account.has_places = True
    entries = partial(_entries, path, reading.name_of(path), reading.hints.columns)
    columns = {"id": _KEY, **reading.hints.columns, "audio": _AUDIO}
    return read_located(path, entries, _LAYOUT, columns, reading, survey)


def _entries(path: str, stem: str, columns: Mapping[str, str | None]) -> Entries:
    archive = files.archive(path)
    assert archive
    audio, labels = _grouped(archive)
    if (wanted := columns.get("audio")) and audio:
        audio = {name: key for name, key in audio.items() if name.endswith(f".{wanted}")}
        if not (audio or archive.fault):
            raise CorpusError(f"{path} has no audio whose name ends .{wanted}; correct `columns`")
    uses = Counter(audio.values())
    most = max((len(labels.get(key, ())) for key in uses), default=0)
    for name, key in audio.items():
        location, own, entry = archive.locate(name), labels.get(key, {}), Json()
        faults = (archive.members[label].fault for label in own.values())
        why = Rejected(*fault) if (fault := next(filter(None, faults), ())) else None
        why = why or (archive.fault if len(own) < most else None)
        try:
            for field, label in () if why else own.items():
                entry |= _fields(field, f"{path}/{label}", archive.members[label].label)
        except CorpusError:
            if not (why := archive.fault):
                raise
        if why:
            location, entry = Lost.of(path, name, why), {}
        entry[_KEY] = printable(key if uses[key] == 1 else name.rpartition(".")[0])
        entry[_AUDIO] = Located(printable(name), location)
        if PLACE in columns.values():
            entry[PLACE] = f"{stem}-{entry[_KEY]}"
        yield entry, f"{path}/{name}"


def _fields(field: str, path: str, content: bytes | None) -> Json:
    is_plain = content and content.isascii() and b"\r" not in content and b"\0" not in content
    text = content.decode() if content and is_plain else "".join(read_lines(path))
    if not field.endswith("json"):
        return {field: " ".join(line for _, line in trimmed(text.split("\n"), 1))}
    try:
        value = json.loads(text.strip(BLANK), strict=False)
    except (ValueError, RecursionError) as error:
        raise CorpusError(f"{path}: not valid JSON ({error}); correct it, and pack again") from None
    return value if field == "json" and type(value) is dict else {field: value}


def _grouped(archive: Archive) -> tuple[dict[str, str], dict[str, dict[str, str]]]:
    """The key of each audio member, and each key's labels by field.

    WebDataset's key ends at the name's first dot, and WeNet's at its last.
    """
    names = list(filter(_is_shown, archive.members))
    labels: dict[str, dict[str, str]] = defaultdict(dict)
    for name in (name for name in names if name.lower().endswith(_LABEL_SUFFIXES)):
        for key in _keys(name):
            labels[key][name[len(key) + 1 :].lower()] = name
    audio = {}
    for name in filter(is_audio_name, names):
        short, long = _keys(name)
        audio[name] = long if long in labels or not _has_own(labels.get(short, {})) else short
    return audio, labels


def _has_own(fields: dict[str, str]) -> bool:
    return any(suffix[1:] in fields for suffix in _LABEL_SUFFIXES)


def _keys(name: str) -> tuple[str, str]:
    return name[: name.index(".", name.rfind("/") + 1)], name.rpartition(".")[0]


def _is_shown(name: str) -> bool:
    return not _HIDDEN.search(name)
