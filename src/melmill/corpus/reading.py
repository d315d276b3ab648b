"""What every reader is given, and what it gives back."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from melmill.audio import Command, Utterance

Listing = Iterator[tuple[Utterance, str]]
"""Each utterance, with the place where the corpus names it."""


class Malformed(Exception):
    """The cause and cure of a bad entry. Its reader adds the place, and raises `CorpusError`."""


class Reading(NamedTuple):
    watch: Callable[[str], None]
    """To be called before reading any file or folder that the listing depends on."""
    allow_commands: bool

    def command(self, line: str) -> Command:
        if not self.allow_commands:
            raise Malformed(
                f"the audio comes from the command `{line}`; if you trust this corpus, "
                "set `allow_commands: true` in the config"
            )
        return Command(line)
