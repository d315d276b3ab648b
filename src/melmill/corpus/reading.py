"""What every reader is given, and what it gives back."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

from melmill.audio import Command, Utterance
from melmill.corpus.account import Account
from melmill.corpus.containers.files import CONTAINER
from melmill.errors import CorpusError

Listing = Iterator[tuple[Utterance, str]]
"""Each utterance, with the place where the corpus names it."""

Watch = Callable[[str], None]
Block = Callable[[Watch], Listing]
"""A stretch of a corpus that any process can read. It tells its argument of the files it opens."""

Item = TypeVar("Item")

PLACE = "__place__"
"""A column that any container's rows have: the container's name, and the row's within it."""

_SAMPLE = 100


class OutOfTurn(Exception):
    """A block depends on those before it. Read it after them, in the process that made it."""


class Homebound(partial[Listing]):
    """A block that is best used in the process that made it."""


class Malformed(Exception):
    """The cause and cure of a bad entry. Its reader adds the place, and raises `CorpusError`."""


class Hints(NamedTuple):
    """What the config says of a source, under the config's names."""

    channel: int = 0
    columns: Mapping[str, str | None] = {}
    time_unit: str | None = None
    root: str | None = None
    short_ids: bool = False
    speaker_pattern: str | None = None


@dataclass(frozen=True)
class Reading:
    watch: Watch
    """To be called before reading any file or folder that the listing depends on."""
    allow_commands: bool
    block_size: int = 1
    """Files, rows or utterances. JSON lines go by their bytes."""
    hints: Hints = field(default_factory=Hints)
    account: Account = field(default_factory=Account)
    output: str = ""
    """The run's own folder, which is no part of a corpus that it lies in."""
    map: Callable[..., Iterator[Any]] = map
    """It may spread its calls over processes."""
    cores: int = 1
    """How many those are."""
    top: str = ""
    """The folder that the source's containers are named from."""

    def name_of(self, container: str) -> str:
        return printable(CONTAINER.sub("", container.removeprefix(f"{self.top}/").lstrip("/")))

    def begin(self, layout: str) -> None:
        """For a format whose fields are fixed."""
        self.account.layouts.append(layout)
        self.refuse(layout, "columns", "time_unit")

    def refuse(self, what: str, *settings: str) -> None:
        for setting in settings:
            if getattr(self.hints, setting):
                raise CorpusError(f"`{setting}` has no meaning for {what}; remove it from `corpus`")

    def file_of_channel(self, files: list[Item], channel: int | None) -> tuple[Item, int | None]:
        """Where each channel has a file of its own: that file, and the channel within it."""
        if len(files) == 1:
            return files[0], channel
        if (wanted := self.hints.channel if channel is None else channel) >= len(files):
            raise Malformed(
                f"it has {len(files)} files, one a channel and counted from 0, so none for "
                f"channel {wanted}; correct `channel`"
            )
        return files[wanted], 0

    def command(self, line: str) -> Command:
        if not self.allow_commands:
            raise Malformed(
                f"the audio comes from the command `{line}`; if you trust this corpus, "
                "set `allow_commands: true` in the config"
            )
        return Command(line)

    def __reduce__(self) -> tuple[Any, ...]:
        """A reader that watches, as in a search for relative paths, decides for later blocks."""
        return Reading, (_refuse, self.allow_commands, self.block_size, self.hints)

    def in_blocks(
        self, read: Callable[[list[Item], Watch], Listing], items: Iterable[Item]
    ) -> Iterator[Block]:
        """An error comes after the items before it, which may hold an earlier one."""
        some: list[Item] = []
        try:
            for item in items:
                some.append(item)
                if len(some) == self.block_size:
                    yield partial(read, some)
                    some = []
        except CorpusError:
            yield partial(read, some)
            raise
        if some:
            yield partial(read, some)

    def ahead(self, listing: Listing) -> Iterator[Block]:
        """For a format that only one process can read, from its start to its end."""
        return self.in_blocks(_as_read, listing)


def printable(name: str) -> str:
    r"""Bytes that are not UTF-8 become escapes such as \xe9, so that manifests can hold the id."""
    return name if name.isascii() else os.fsencode(name).decode("utf-8", "backslashreplace")


def sampled(items: Iterator[Item]) -> tuple[list[Item], Iterator[Item]]:
    """The first few, and all. An error among the few keeps its place among all."""
    sample: list[Item] = []
    try:
        for item in islice(items, _SAMPLE):
            sample.append(item)
    except CorpusError as error:
        return sample, _failing_after(sample, error)
    return sample, chain(sample, items)


def _failing_after(items: list[Item], error: CorpusError) -> Iterator[Item]:
    yield from items
    raise error


def _refuse(path: str) -> None:
    raise OutOfTurn(path)


def _as_read(placed: list[tuple[Utterance, str]], _: Watch) -> Listing:
    return iter(placed)
