"""Reads stored features at their recorded offsets, without HDF5, Lhotse or torch."""

import io
import operator
import os
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Generic, Literal, NamedTuple, SupportsIndex, TypeVar

import numpy as np
from numpy.typing import NDArray

from melmill.audio import Utterance
from melmill.errors import NotFoundError, require
from melmill.library.arguments import PathLike, converted
from melmill.library.catalog import Catalog, File
from melmill.library.compact import CompactShard
from melmill.library.output import finished_plan
from melmill.store import damaged, listing
from melmill.store.rows import FileRows

Key = SupportsIndex | str
Copy = Literal["raw", "normalized"]
Matrix = TypeVar("Matrix")

OPEN_FILES = 128
"""For each reader. The usual limit for a process is 1,024."""


class Example(NamedTuple, Generic[Matrix]):
    """An utterance. `features` are (frames, dim), as stored; `text` joins all its supervisions'.

    >>> melmill.Reader("results/demo")["austen-0870"].features.shape
    (710, 80)
    """

    id: str
    features: Matrix
    text: str
    speaker: str | None


class Reader:
    """A split, subset or union of a finished output, by position in its manifest or by id.

    `copy` defaults to the normalized features, if there are any. Threads and forked processes may
    share a reader, and it can be pickled.

    >>> melmill.Reader("results/demo", "dev", copy="raw").features(0).shape[1]
    80
    """

    _compact: list[CompactShard] | None = None

    def __init__(self, output: PathLike, split: str = "train", copy: Copy | None = None) -> None:
        plan = finished_plan(output)
        splits, copies = plan.settings.manifests, plan.settings.copies
        chosen = copies[-1] if copy is None else copy
        require(split in splits, f"{output} has no split '{split}'. Choose from: {splits}.")
        require(chosen in copies, f"{output} has no '{chosen}' features. Choose from: {copies}.")
        self._name = f"the split '{split}' of {output}"
        self._dim, self._dtype = plan.settings.dim(chosen), np.dtype(plan.settings.dtype)
        self._catalog = Catalog(plan, split, chosen)
        self._files = _OpenFiles()
        if plan.settings.is_compact:
            form = self._dim, plan.settings.tick_power
            self._compact = [CompactShard(shard.path, *form) for shard in self._catalog.shards]

    @property
    def dim(self) -> int:
        """The columns of a frame, deltas included."""
        return self._dim

    @property
    def lengths(self) -> NDArray[np.int32]:
        """Each utterance's frames, for sorting and bucketing."""
        frames = self._catalog.places["frames"]
        frames.flags.writeable = False
        return frames

    def features(self, key: Key) -> NDArray[Any]:
        """Of shape (frames, dim). This spares reading the id, text and speaker."""
        shard, frames, offset, _, _ = self._catalog.places.item(self._position(key))
        file = self._files.open(self._catalog.shards[shard])
        if self._compact:
            return self._compact[shard].read(file, offset, frames)
        try:
            return FileRows(file, offset, frames, self._dim, self._dtype)[:]
        except EOFError:
            raise damaged(file.name, "has been cut short") from None

    def __getitem__(self, key: Key) -> Example[NDArray[Any]]:
        """By position or by id. Raises IndexError or KeyError if there is none."""
        position = self._position(key)
        utterance = self._utterance(position)
        text = " ".join(filter(None, (given.get("text") for given in utterance.supervisions)))
        return Example(utterance.id, self.features(position), text, utterance.speaker)

    def __len__(self) -> int:
        return len(self._catalog.places)

    def __iter__(self) -> Iterator[Example[NDArray[Any]]]:
        return (self[position] for position in range(len(self)))

    def __contains__(self, utterance_id: object) -> bool:
        return isinstance(utterance_id, str) and self._find(utterance_id) is not None

    def _position(self, key: Key) -> int:
        if isinstance(key, str):
            if (found := self._find(key)) is None:
                raise NotFoundError(
                    f"'{key}' is not in {self._name}. It may have been filtered, left out of a "
                    "subset, or rejected: see report/rejected.tsv."
                )
            return found
        position, count = converted("key", key, operator.index, "a position or an id"), len(self)
        if not -count <= position < count:
            raise NotFoundError(
                f"There is no position {position} among the {count} of {self._name}."
            )
        return position

    def _find(self, utterance_id: str) -> int | None:
        candidates = self._catalog.candidates(utterance_id)
        return next((at for at in candidates if self._utterance(at).id == utterance_id), None)

    def _utterance(self, position: int) -> Utterance:
        shard, _, _, offset, size = self._catalog.places.item(position)
        file = self._files.open(self._catalog.listings[shard])
        try:
            return listing.decode(0, os.pread(file.fileno(), size, offset)).utterance
        except ValueError:
            raise damaged(file.name, "is not as it was written") from None


class _OpenFile(io.FileIO):
    """Closes with its last reference, so eviction never takes it from a thread that is reading."""

    def __init__(self, file: File) -> None:
        try:
            super().__init__(file.path)
        except FileNotFoundError:
            raise damaged(file.path, "is missing") from None
        if (size := os.fstat(self.fileno()).st_size) != file.size:
            raise damaged(file.path, f"has {size} bytes, not {file.size}")

    def __del__(self) -> None:
        self.close()


class _OpenFiles:
    """The latest few. They are read only at explicit offsets, so a fork may inherit them."""

    def __init__(self) -> None:
        self.open = lru_cache(OPEN_FILES)(_OpenFile)

    def __reduce__(self) -> tuple[Any, ...]:
        return _OpenFiles, ()
