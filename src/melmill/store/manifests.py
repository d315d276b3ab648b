"""Gzipped JSON lines. Gzip members may follow one another, so parts are compressed apart."""

import gzip
import random
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from melmill.base import atomic

_LEVEL = 3  # the highest of zlib's quick levels: 4 takes nearly three times as long
_PILE_LINES = 200_000


def compress(text: bytes) -> bytes:
    return gzip.compress(text, _LEVEL, mtime=0)


def write_parts(path: Path, parts: Iterable[bytes]) -> None:
    with atomic(path) as file:
        file.writelines(parts)


def read_lines(path: Path) -> Iterator[bytes]:
    with gzip.open(path) as file:
        yield from file


def write_shuffled(path: Path, sources: Sequence[Path], lines: int, seed: int) -> None:
    """A uniform shuffle of about `lines` lines: they go to random piles, and each is shuffled."""
    generator = random.Random(seed)
    count = 1 + lines // _PILE_LINES
    with ExitStack() as stack:
        piles = [stack.enter_context(tempfile.TemporaryFile(dir=path.parent)) for _ in range(count)]
        for source in sources:
            for line in read_lines(source):
                generator.choice(piles).write(line)
        write_parts(path, (_shuffled(pile, generator) for pile in piles))


def shuffled_order(count: int, lines: int, seed: int) -> list[int]:
    """Where each line of `write_shuffled` came from, among the `count` lines of its sources."""
    generator = random.Random(seed)
    piles: list[list[int]] = [[] for _ in range(1 + lines // _PILE_LINES)]
    for number in range(count):
        generator.choice(piles).append(number)
    for pile in piles:
        generator.shuffle(pile)
    return list(chain.from_iterable(piles))


def _shuffled(pile: BinaryIO, generator: random.Random) -> bytes:
    pile.seek(0)
    lines = pile.readlines()
    generator.shuffle(lines)
    return compress(b"".join(lines))
