"""Which of a source's utterances are wanted: its `fraction`, less what it excludes."""

from functools import lru_cache

from xxhash import xxh3_64_intdigest

from melmill.audio import Utterance
from melmill.audio.fingerprint import signature
from melmill.base import text_bytes
from melmill.config import Source
from melmill.corpus import numbered_lines

_SEED = 0x6672616374696F6E
"""Its own, so that nothing else that goes by an id's hash, such as shuffling, sees a pattern."""


def in_fraction(listed: Utterance, source: Source) -> Utterance | None:
    """What is taken of it. This needs no audio, so a trial touches no files but its own."""
    limit = source.fraction * 2**64

    def is_taken(name: str) -> bool:
        return xxh3_64_intdigest(text_bytes(name), _SEED) < limit

    if not (source.per_supervision and listed.supervisions):
        return listed if is_taken(listed.id) else None
    taken = [fields for fields in listed.supervisions if is_taken(fields.get("id", listed.id))]
    return listed._replace(supervisions=taken) if taken else None


def excluded_ids(source: Source) -> frozenset[str]:
    if isinstance(source.exclude, str):
        return _read_ids(source.exclude, signature([source.exclude]))
    return frozenset(source.exclude or ())


@lru_cache(1)
def _read_ids(path: str, _signature: int) -> frozenset[str]:
    """Once in each process, which costs less than sending them with every block."""
    return frozenset(line for _, line in numbered_lines(path))
