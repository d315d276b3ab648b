"""Has the audio of later shards kept in memory, as an earlier one inflates what lies around it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, groupby
from pathlib import Path

from melmill.audio import Gzipped
from melmill.audio.containers.gunzip import Gunzipped
from melmill.store.listing import read_listing


@contextmanager
def reserving(listings: Iterable[Path], most_bytes: int) -> Iterator[None]:
    """What goes beyond `most_bytes` is inflated again."""
    held, entries = [], chain.from_iterable(map(read_listing, listings))
    for audio, _ in groupby(entry.utterance.audio for entry in entries):
        if isinstance(audio, Gzipped) and (most_bytes := most_bytes - audio.place.size) >= 0:
            file, _, offset, size, *_ = audio.place
            held.append(Gunzipped(file).reserve(offset, size))
    yield
