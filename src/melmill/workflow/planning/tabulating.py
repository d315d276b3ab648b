"""Turns a block of a corpus into rows of its split's table. Planning's workers do this."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import compress
from operator import ne
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from melmill.audio import Utterance
from melmill.audio.fingerprint import signatures
from melmill.base import Workers, text_bytes
from melmill.base.allocator import keep_freed_memory, without_collections
from melmill.base.files import file_name
from melmill.config import Source
from melmill.corpus import Block, OutOfTurn
from melmill.corpus.containers.files import outermost, signature, to_watch
from melmill.store import listing
from melmill.workflow.planning.cutting import Pieces, cut_up, within_recordings
from melmill.workflow.planning.selection import excluded_ids, in_fraction

ROW = np.dtype(
    [
        ("id", "u8"),  # This and the next four are hashes.
        ("recording", "u8"),
        ("speaker", "u8"),  # 0: none
        ("span", "u8"),  # all that decides the features, other than the audio and the options
        ("line", "u8"),
        ("signature", "u8"),
        ("container", "u8"),  # a hash too, or that of the recording
        ("offset", "i8"),  # within the container
        ("start", "f8"),
        ("seconds", "f8"),
        ("warp", "f8"),  # NaN: none
        ("ordinal", "i8"),  # which of the reader's utterances it came of
        ("line_offset", "i8"),
        ("paths_offset", "i8"),
        ("line_bytes", "i4"),
        ("paths_bytes", "i4"),
    ]
)
_SPAN = "id", "identity", "channel", "start", "duration", "transforms", "speed", "warp"
_DROPPED = np.dtype([("ordinal", "i8"), ("seconds", "f8")])


class Tabulated(NamedTuple):
    listed: int
    """How many utterances the block had, before they were cut up."""
    taken: int
    """How many of them lie in the source's fraction."""
    rows: NDArray[Any]
    texts: dict[str, bytes]
    """Under `line` and `paths`, what the rows' offsets point into."""
    dropped: dict[str, NDArray[Any]]
    """By the filter."""
    watched: dict[str, int]


def watch(watched: dict[str, int], path: str) -> None:
    if (path := outermost(path)) not in watched:
        watched[path] = signature(path)


def spread(source: Source, blocks: Iterable[Block], workers: Workers) -> Iterator[Tabulated]:
    """`tabulate` for each, by the workers where they can."""
    sent: deque[Block] = deque()

    def sending() -> Iterator[Block]:
        for block in blocks:
            sent.append(block)
            yield block

    for done in workers.map(partial(_tabulate_if_free, source), sending()):
        block = sent.popleft()
        yield done or tabulate(source, block)


def _tabulate_if_free(source: Source, block: Block) -> Tabulated | None:
    """None if the block has to wait for those before it."""
    try:
        return tabulate(source, block)
    except OutOfTurn:
        return None


@without_collections()
def tabulate(source: Source, block: Block) -> Tabulated:
    keep_freed_memory()
    watched: dict[str, int] = {}
    listed = [utterance for utterance, _ in block(partial(watch, watched))]
    count, ordinal_of = len(listed), np.arange(len(listed))
    if source.fraction < 1:
        taken = {at: part for at, u in enumerate(listed) if (part := in_fraction(u, source))}
        listed, ordinal_of = list(taken.values()), np.array(list(taken), np.int64)
    listed = within_recordings(listed)
    recordings, paths = _recordings(listed, watched)
    pieces = cut_up(listed, source, excluded_ids(source))

    dropped = defaultdict(list)
    for at, seconds, reason in pieces.dropped:
        dropped[reason].append((ordinal_of[at], seconds))
        for path in listed[at].audio.files():
            watch(watched, path)  # at another length, it might pass the filters
    filtered = {reason: np.array(found, _DROPPED) for reason, found in dropped.items()}

    rows, lines = _rows(pieces)
    origins, texts = np.array(pieces.origins, np.int64), {}
    for name, column in (recordings | {"ordinal": ordinal_of}).items():
        rows[name] = column[origins]
    for kind, own in (("line", lines), ("paths", [paths[at] for at in pieces.origins])):
        rows[f"{kind}_bytes"] = sizes = np.fromiter(map(len, own), np.int64)
        rows[f"{kind}_offset"], texts[kind] = np.cumsum(sizes) - sizes, b"".join(own)
    return Tabulated(count, len(listed), rows, texts, filtered, dict(sorted(watched.items())))


def _recordings(
    listed: list[Utterance], watched: dict[str, int]
) -> tuple[dict[str, NDArray[Any]], list[bytes]]:
    """For each utterance: the columns that its recording decides, and its encoded files."""
    # The segments of a recording follow one another, and share what is known of it.
    keys = [(u.audio.text, type(u.audio)) for u in listed]
    is_new = list(map(ne, keys, [None, *keys]))
    audios = [u.audio for u in compress(listed, is_new)]
    files, containers = [audio.files() for audio in audios], [audio.container() for audio in audios]
    hashes, held_in = _hashes([audio.text for audio in audios]), _hashes(containers)
    columns = {
        "recording": hashes,
        "container": np.where(held_in, held_in, hashes),
        "offset": np.array([audio.offset() for audio in audios], np.int64),
        "signature": np.array(signatures(files), np.uint64),
    }
    for url in dict.fromkeys(filter(None, map(to_watch, compress(audios, containers)))):
        watch(watched, url)
    paths = [listing.encode_paths(map(file_name, own)) for own in files]
    of = np.cumsum(is_new, dtype=np.int64) - 1
    return {name: own[of] for name, own in columns.items()}, [paths[at] for at in of.tolist()]


def _rows(pieces: Pieces) -> tuple[NDArray[Any], list[bytes]]:
    """With the columns that the utterances themselves decide. And their lines in a listing."""
    columns = listing.columns_of(pieces.seconds, pieces.utterances)
    rows, lines = np.empty(len(pieces.origins), ROW), listing.encode(columns)
    columns["identity"] = [u.audio.identity() for u in pieces.utterances]
    columns["transforms"] = [
        [(kind, float(value)) for kind, value in own] if own else []
        for own in columns["transforms"]
    ]
    rows["span"] = _hashes(map(ascii, zip(*(columns[name] for name in _SPAN), strict=True)))
    rows["id"], rows["speaker"] = _hashes(columns["id"]), _hashes(columns["speaker"])
    rows["line"] = np.fromiter(map(xxh3_64_intdigest, lines), np.uint64)
    rows["start"], rows["seconds"] = columns["start"], pieces.seconds
    rows["warp"] = [warp or np.nan for warp in columns["warp"]]
    return rows, lines


def _hashes(texts: Iterable[str | None]) -> NDArray[np.uint64]:
    """0 for None."""
    hashes = [0 if text is None else xxh3_64_intdigest(text_bytes(text)) for text in texts]
    return np.array(hashes, np.uint64)
