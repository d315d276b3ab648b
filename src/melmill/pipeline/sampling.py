"""Takes the checks' samples while a batch's audio is at hand."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from melmill.base import Stopwatch
from melmill.errors import Rejected
from melmill.features.types import FeatureType
from melmill.pipeline.ledger import Ledger
from melmill.store import Entry
from melmill.store.listing_columns import Columns
from melmill.store.spot_check import Sample, held_to_library, read_sample


@contextmanager
def taking_samples(
    listed: Columns, options: FeatureType, ledger: Ledger, clock: Stopwatch
) -> Iterator[None]:
    """The block extracts `listed`. The samples go into the ledger at its end."""
    places = (at for at, row in enumerate(listed["row"]) if row in ledger.candidates)
    entries = list(listed.select(places).entries())
    locations = (entry.utterance.audio for entry in entries)
    held = [audio.held() for audio in locations if audio.comes_in_pieces()]
    yield
    for entry in (entry for entry in entries if entry.row not in ledger.rejected):
        with suppress(Rejected), clock("reference"):  # validation will say why
            _take(entry, options, ledger)
    del held


def _take(entry: Entry, options: FeatureType, ledger: Ledger) -> None:
    row, _, utterance = entry
    if (audio := ledger.own_decoding.pop(row, None)) is not None:
        ours = Sample(utterance, audio, int(ledger.audio["source_rate"][row]))
        ledger.samples[row] = held_to_library(ours, options)
    elif utterance.audio.comes_in_pieces():
        ledger.samples[row] = read_sample(utterance, options)
