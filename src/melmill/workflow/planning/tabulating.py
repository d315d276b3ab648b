"""Turns a block of a corpus into rows of its split's table. Planning's workers do this."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from melmill.audio import Utterance
from melmill.audio.fingerprint import signatures as signatures_of
from melmill.base import Workers, map_requests, text_bytes
from melmill.base.allocator import keep_freed_memory, without_collections
from melmill.base.files import file_name
from melmill.config import Source
from melmill.corpus import Block, OutOfTurn
from melmill.corpus.containers.files import outermost, signature, to_watch
from melmill.store import listing
from melmill.workflow.planning.cutting import cut_up, within_recordings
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
    # The segments of a recording follow one another, and share what is known of it.
    is_new = [at == 0 or u.audio != listed[at - 1].audio for at, u in enumerate(listed)]
    audios = [u.audio for u, new in zip(listed, is_new, strict=True) if new]
    audio_of = np.cumsum(is_new, dtype=np.int64) - 1
    files = [audio.files() for audio in audios]
    signatures = np.array(signatures_of(files), np.uint64)
    for url in dict.fromkeys(filter(None, map(to_watch, audios))):
        watch(watched, url)

    kept, seconds, origins, dropped = [], [], [], defaultdict(list)
    excluded = excluded_ids(source)
    for at, pieces in enumerate(map_requests(lambda u: cut_up(u, source, excluded), listed)):
        for utterance, own, reason in pieces:
            if reason:
                dropped[reason].append((ordinal_of[at], own))
                for path in files[audio_of[at]]:
                    watch(watched, path)  # at another length, it might pass the filters
            else:
                kept.append(utterance)
                seconds.append(own)
                origins.append(at)

    rows, origin = np.empty(len(kept), ROW), np.array(origins, np.int64)
    of, ordinals = audio_of[origin], ordinal_of[origin]
    lines = listing.encode(seconds, kept)
    paths = [listing.encode_paths(map(file_name, own)) for own in files]
    rows["id"] = _hashes([u.id for u in kept])
    rows["recording"] = _hashes([audio.text for audio in audios])[of]
    rows["container"] = _hashes([audio.container() or audio.text for audio in audios])[of]
    rows["offset"] = np.array([audio.offset() for audio in audios], np.int64)[of]
    rows["speaker"] = _hashes([u.speaker for u in kept])
    rows["span"] = _hashes(list(map(_span, kept)))
    rows["line"] = np.fromiter(map(xxh3_64_intdigest, lines), np.uint64)
    rows["signature"], rows["seconds"], rows["ordinal"] = signatures[of], seconds, ordinals
    rows["start"], rows["warp"] = [u.start for u in kept], [u.warp or np.nan for u in kept]
    texts = {}
    for kind, pieces_of_text in (("line", lines), ("paths", [paths[at] for at in of.tolist()])):
        rows[f"{kind}_bytes"] = sizes = np.fromiter(map(len, pieces_of_text), np.int64)
        rows[f"{kind}_offset"], texts[kind] = np.cumsum(sizes) - sizes, b"".join(pieces_of_text)
    filtered = {reason: np.array(found, _DROPPED) for reason, found in dropped.items()}
    return Tabulated(count, len(listed), rows, texts, filtered, dict(sorted(watched.items())))


def _span(u: Utterance) -> str:
    transforms = [(kind, float(value)) for kind, value in u.transforms] if u.transforms else []
    identity = u.audio.identity()
    return ascii((u.id, identity, u.channel, u.start, u.duration, transforms, u.speed, u.warp))


def _hashes(texts: list[Any]) -> NDArray[np.uint64]:
    """0 for None."""
    hashes = [0 if text is None else xxh3_64_intdigest(text_bytes(text)) for text in texts]
    return np.array(hashes, np.uint64)
