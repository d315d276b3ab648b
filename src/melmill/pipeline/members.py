"""Brings the members of containers into a batch's buffer, neighbours in one read."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from melmill.audio import LOCATIONS, Member
from melmill.audio.containers.pieces import Piece
from melmill.audio.containers.remote import REQUESTS_AT_ONCE
from melmill.audio.containers.stored import Bytes
from melmill.audio.fingerprint import signatures
from melmill.errors import Rejected
from melmill.features.backends.numba.files import LARGEST_FILE, parse_files
from melmill.store.listing_columns import Columns

_LARGEST_GAP = 1 << 14  # headers and labels are read along; more would waste the upload
_BATCHES_AHEAD = 3
_LARGEST_AHEAD = 1 << 26


@dataclass
class _Run:
    """The bytes from `begin` to `end` of `source`, which go to `place` in the buffer."""

    source: Bytes
    begin: int
    end: int
    place: int

    def takes(self, source: Bytes, offset: int) -> bool:
        """16-bit samples have to land on even addresses."""
        is_next = 0 <= offset - self.end <= _LARGEST_GAP and source == self.source
        return is_next and (self.place + offset - self.begin) % 2 == 0


def read_members(members: list[Member], buffer: NDArray[np.uint8], most: int) -> NDArray[Any]:
    """As `read_files`, of which `most` is the limit on samples."""
    runs, spans, used, largest = list[_Run](), [], 0, min(LARGEST_FILE, len(buffer))
    for member in members:
        if not (extent := _extent(member, largest)):
            spans.append((0, 0))
            continue
        source, offset, size = extent
        joins = bool(runs) and runs[-1].takes(source, offset)
        run = runs[-1] if joins else _Run(source, offset, offset, (used + 15) // 16 * 16)
        if (used := run.place + offset + size - run.begin) > len(buffer):
            break
        run.end = offset + size
        runs += [run] * (not joins)
        spans.append((used - size, size))
    marks = signatures([member.files() for member in members[: len(spans)]])
    for run in runs:
        run.source.read_into(buffer[run.place :][: run.end - run.begin].data, run.begin)
    places, sizes = np.array(spans).T
    files = parse_files(buffer, places, sizes, most)
    files["signature"] = marks[: len(files)]
    return files


def _extent(member: Member, largest: int) -> tuple[Bytes, int, int] | None:
    """None for what is left to the loader."""
    try:
        extent = member.extent(place) if (place := member.place).size <= largest else None
    except Rejected:
        return None
    return extent if extent and extent[2] <= largest else None


def fetched_ahead(batches: Iterable[Columns]) -> Iterator[Columns]:
    """Downloads and inflates what the next batches need. Each holds that until it is done."""
    waiting, pool = deque[Columns](), ThreadPoolExecutor(REQUESTS_AT_ONCE)
    before: dict[Piece, None] = {}
    try:
        for batch in batches:
            batch.fetched = pieces = dict.fromkeys(_pieces(batch))
            for piece in pieces:
                if piece not in before:
                    pool.submit(piece.get)  # whoever needs the piece will meet any fault
            before = pieces
            waiting.append(batch)
            while len(waiting) > _BATCHES_AHEAD * bool(pieces):
                yield waiting.popleft()
        while waiting:
            yield waiting.popleft()
    finally:
        pool.shutdown(wait=False, cancel_futures=bool(waiting))


def _pieces(batch: Columns) -> Iterator[Piece]:
    for mark, text in dict.fromkeys(zip(batch["mark"], batch["audio"], strict=True)):
        is_at_hand = LOCATIONS[mark] is Member and text[0] == "/"
        if mark and not is_at_hand and isinstance(member := LOCATIONS[mark](text), Member):
            place = member.place
            yield from member.pieces(place) if place.size <= _LARGEST_AHEAD else ()
