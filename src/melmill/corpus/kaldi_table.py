"""The files of a Kaldi data directory: a key and a value on each line."""

from array import array
from collections.abc import Iterator

import numpy as np

from melmill.corpus.text import numbered_lines
from melmill.errors import CorpusError


def read_pairs(path: str) -> Iterator[tuple[str, str, int]]:
    """Key, value (perhaps empty) and line number."""
    for number, line in numbered_lines(path):
        parts = line.split(None, 1)
        if len(parts) == 2:
            yield parts[0], parts[1], number
        elif parts:
            yield parts[0], "", number


class KaldiTable:
    """Reads only as far as the key asked for, so files in the same order take no memory."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._pairs = read_pairs(path)
        self._passed: dict[str, str] = {}
        self._hashes = array("q")

    def take(self, key: str) -> str | None:
        """The value, once."""
        if key in self._passed:
            return self._passed.pop(key)
        for found, value, _ in self._pairs:
            self._hashes.append(hash(found))
            if found == key:
                return value
            self._passed[found] = value
        return None

    def get(self, key: str) -> str | None:
        """The value, as often as it is asked for."""
        if (value := self.take(key)) is not None:
            self._passed[key] = value
        return value

    def place(self, key: str) -> str:
        """Slow: for messages."""
        lines = (number for found, _, number in read_pairs(self.path) if found == key)
        return f"{self.path} line {next(lines)}"

    def check_unique(self) -> None:
        """Call this last. A key may come again only with the same value."""
        self._hashes.extend(hash(key) for key, _, _ in self._pairs)
        hashes = np.sort(np.array(self._hashes))
        if not (repeated := set(hashes[1:][hashes[1:] == hashes[:-1]].tolist())):
            return
        seen: dict[str, tuple[str, int]] = {}
        for key, value, number in read_pairs(self.path):
            if hash(key) in repeated and seen.setdefault(key, (value, number))[0] != value:
                raise CorpusError(
                    f"{self.path} line {number}: {key} is also on line {seen[key][1]}; remove one"
                )
