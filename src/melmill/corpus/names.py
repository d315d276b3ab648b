"""Which column means what: the config's word, then the usual names, then the layout's."""

import fnmatch
import re
from collections.abc import Mapping, Sequence

from melmill.corpus.layouts import ListingLayout
from melmill.corpus.reading import Malformed

ALIASES = {
    "audio": "audio_filepath audio_path audio_file audio_filename wav_filename wav_path wav audio "
    "path file_path filepath file_name filename file",
    "id": "id utt_id utterance_id uttid utt key segment_id cut_id",
    "text": "text sentence transcript transcription txt wrd words normalized_text",
    "text_file": "",
    "speaker": "speaker speaker_id spk_id spk client_id",
    "language": "language lang locale",
    "gender": "gender sex",
    "channel": "channel",
    "start": "offset start start_time begin begin_time",
    "end": "end end_time stop",
    "duration": "duration dur",
}
"""Names for each role. Where several are present the first wins, and the rest are custom fields."""

TIMES = ("start", "end", "duration")
_RANKS = {
    alias.replace("_", ""): (role, rank)
    for role, aliases in ALIASES.items()
    for rank, alias in enumerate(aliases.split())
}
_UNITS = {"s": 1, "sec": 1, "secs": 1, "seconds": 1, "ms": 1000, "msec": 1000, "milliseconds": 1000}
_WORD = re.compile(r"[^\W_]+")


def role_of(name: str) -> tuple[str, int, int] | None:
    """A column's role, its rank among that role's names, and its units to a second."""
    words = _WORD.findall(name.lower())
    if found := _RANKS.get(joined := "".join(words)):
        return *found, 1
    for unit, units in _UNITS.items():
        found = _RANKS.get(joined.removesuffix(unit))
        if found and found[0] in TIMES and (unit != "s" or words[-1] == "s"):  # not `offsets`
            return *found, units
    return None


def names_audio(name: str) -> bool:
    return (role_of(name) or [None])[0] == "audio"


def meanings(
    names: Sequence[str], layout: ListingLayout, given: Mapping[str, str | None]
) -> dict[str, str]:
    """Each role that a column has, with that column's name."""
    given = {**layout.fixed, **given}
    free = [name for name in names if name not in given.values()]
    best: dict[str, tuple[int, str]] = {}
    for name in free:
        if (found := role_of(name)) and found[0] not in given:
            role, rank, _ = found
            if role in best and best[role][0] == rank:
                raise Malformed(
                    f"{name!r} and {best[role][1]!r} clash; rename one, or choose in `columns`"
                )
            best[role] = min(best.get(role, (rank, name)), (rank, name))
    chosen = {**{role: name for role, (_, name) in best.items()}, **given}
    for role, patterns in layout.columns.items():
        for pattern in patterns.split():
            if len(matches := fnmatch.filter(free, pattern)) == 1:
                chosen.setdefault(role, matches[0])
    if chosen.get("text") in names and "text_file" not in given:
        chosen.pop("text_file", None)
    return {role: own for role in ALIASES if (own := chosen.get(role)) and own in names}
