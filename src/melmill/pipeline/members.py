"""Brings the members of containers into a batch's buffer, neighbours in one read."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from melmill.audio import LOCATIONS, Member
from melmill.audio.containers.pieces import Piece, Pieces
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

    def takes(self, source: Bytes, offset: int, size: int) -> bool:
        """A WAV's 16-bit samples have to land on even addresses."""
        if not (0 <= offset - self.end <= _LARGEST_GAP and source == self.source):
            return False
        is_even = (self.place + offset - self.begin) % 2 == 0
        return is_even or (offset == self.end and source.read(offset, min(size, 4)) != b"RIFF")


def read_members(members: list[Member], buffer: NDArray[np.uint8], most: int) -> NDArray[Any]:
    """As `read_files`, of which `most` is the limit on samples."""
    runs, spans, used, largest = list[_Run](), [], 0, min(LARGEST_FILE, len(buffer))
    for member in members:
        if not (extent := _extent(member, largest)):
            spans.append((0, 0))
            continue
        source, offset, size = extent
        joins = bool(runs) and runs[-1].takes(source, offset, size)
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
    before: Pieces = {}
    try:
        for batch, pieces in chain.from_iterable(map(_with_pieces, batches)):
            batch.fetched = pieces
            # A piece that lasts for whole batches would keep several threads waiting.
            is_lasting = pieces.keys() <= before.keys()
            for piece in pieces:
                if is_lasting if piece.can_wait else piece not in before:
                    pool.submit(piece.get)  # whoever needs the piece will meet any fault
            before = pieces
            waiting.append(batch)
            while len(waiting) > _BATCHES_AHEAD * bool(pieces):
                yield waiting.popleft()
        while waiting:
            yield waiting.popleft()
    finally:
        pool.shutdown(wait=False, cancel_futures=bool(waiting))


def _with_pieces(batch: Columns) -> Iterator[tuple[Columns, Pieces]]:
    """In parts, if its members are so scattered that their pieces would fill the memory."""
    first, held, total = 0, Pieces(), 0
    for at, pieces in _pieces_by_row(batch):
        if total > _LARGEST_AHEAD and not pieces.keys() <= held.keys():
            yield batch.select(range(first, at)), held
            first, held, total = at, {}, 0
        total += sum(size - held.get(piece, 0) for piece, size in pieces.items())
        held |= pieces
    yield batch.select(range(first, len(batch))), held


def _pieces_by_row(batch: Columns) -> Iterator[tuple[int, Pieces]]:
    """For the first row of each member."""
    texts = batch["audio"]
    for at, (mark, text, last) in enumerate(zip(batch["mark"], texts, ["", *texts], strict=False)):
        kind = LOCATIONS[mark]
        if text != last and issubclass(kind, Member) and (member := kind(text)).comes_in_pieces():
            place = member.place
            if place.size <= _LARGEST_AHEAD:
                yield at, member.pieces(place)
            else:  # nothing is fetched ahead, but its size counts
                yield at, {Piece.of(str, member): place.size}
