"""What every reader is given, and what it gives back."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeVar

from melmill.audio import Command, Utterance
from melmill.errors import CorpusError

Listing = Iterator[tuple[Utterance, str]]
"""Each utterance, with the place where the corpus names it."""

Watch = Callable[[str], None]
Block = Callable[[Watch], Listing]
"""A stretch of a corpus that any process can read. It tells its argument of the files it opens."""

Item = TypeVar("Item")


class OutOfTurn(Exception):
    """A block depends on those before it. Read it after them, in the process that made it."""


class Malformed(Exception):
    """The cause and cure of a bad entry. Its reader adds the place, and raises `CorpusError`."""


class Reading(NamedTuple):
    watch: Watch
    """To be called before reading any file or folder that the listing depends on."""
    allow_commands: bool
    block_size: int = 1
    """Files, rows or utterances. JSON lines go by their bytes."""

    def command(self, line: str) -> Command:
        if not self.allow_commands:
            raise Malformed(
                f"the audio comes from the command `{line}`; if you trust this corpus, "
                "set `allow_commands: true` in the config"
            )
        return Command(line)

    def __reduce__(self) -> tuple[Any, ...]:
        """A reader that watches, as in a search for relative paths, decides for later blocks."""
        return Reading, (_refuse, self.allow_commands)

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


def _refuse(path: str) -> None:
    raise OutOfTurn(path)


def _as_read(placed: list[tuple[Utterance, str]], _: Watch) -> Listing:
    return iter(placed)
