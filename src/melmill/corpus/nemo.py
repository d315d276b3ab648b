"""NeMo's manifests, and other JSON lines that name one audio file each."""

from functools import lru_cache, partial

from melmill.corpus.columns import Columns
from melmill.corpus.entries import Entries
from melmill.corpus.paths import AudioPaths
from melmill.corpus.reading import Listing, Malformed
from melmill.errors import CorpusError


def read_nemo(paths: AudioPaths, entries: Entries) -> Listing:
    columns_of = lru_cache(256)(partial(Columns, paths=paths, nemo=True))
    for entry, where in entries:
        try:
            utterance = columns_of(tuple(entry)).utterance(list(entry.values()))
        except Malformed as error:
            raise CorpusError(f"{where}: {error}") from None
        yield utterance, where
