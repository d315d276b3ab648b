"""Which column means what: the config's word, then the usual names, then the layout's."""

import re
from collections.abc import Mapping, Sequence

from melmill.corpus.layouts import Layout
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
    names: Sequence[str], layout: Layout, given: Mapping[str, str | None]
) -> dict[str, str]:
    """Each role that a column has, with that column's name."""
    declared = [(role, name) for role, name in layout.columns if name in names]
    holders = {name.partition(".")[0] for _, name in declared if "." in name}
    spoken_for = {*given.values(), *layout.unused, *holders}
    best: dict[str, tuple[int, str]] = {}
    for name in names:
        if name not in spoken_for and (found := role_of(name)) and found[0] not in given:
            role, rank, _ = found
            if role in best and best[role][0] == rank:
                raise Malformed(
                    f"{name!r} and {best[role][1]!r} clash; rename one, or choose in `columns`"
                )
            best[role] = min(best.get(role, (rank, name)), (rank, name))
    free = {role: name for role, name in reversed(declared) if name not in given.values()}
    chosen = {**free, **{role: name for role, (_, name) in best.items()}, **given}
    if chosen.get("text") in names and "text_file" not in given:
        chosen.pop("text_file", None)
    return {role: own for role in ALIASES if (own := chosen.get(role)) and own in names}
