"""Looks at a listing's first rows for columns that seem to mean more than they were taken for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from melmill.corpus.account import some
from melmill.corpus.columns import Columns
from melmill.corpus.names import TIMES
from melmill.corpus.reading import Malformed, Reading
from melmill.corpus.values import number

Sample = Mapping[Columns, Sequence[Sequence[Any]]]
"""Rows, under the names that they have."""
Unused = dict[str, list[Any]]
Doubts = Iterator[tuple[str, str]]

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_START = re.compile(
    r"\b(t|x|seg|segment)?(start|beg|begin|onset)(time|s|ms|sec)?\b|^from\b|^[tx]min"
)
_END = re.compile(
    r"\b(t|x|seg|segment)?(end|stop|offset)(time|s|ms|sec)?\b|^(to|until|finish)\b|^[tx]max"
)
_LENGTH = re.compile(r"^((seg|segment|audio|clip) )?(len|length|dur|duration)\b")
_COUNTED = re.compile(r"(start|begin|offset|end|stop)(time)?(sample|frame)s?")
_TEXT = re.compile(r"\b(text|txt|transcript|transcription|sentence)s?$")
_SPEAKER = re.compile(r"\b(speaker|spk|spkr|talker)( ?(id|name|label))?$")
_SENTENCE = re.compile(r"[^\W\d_][,.;]? [^\W\d_]|[\u0e00-\u0eff\u3040-\u9fff]{2}")
_NAME_BOUNDS = (
    "If they are bounds, name them, as in `columns: {start: NAME, end: NAME}` or "
    "`{duration: NAME}`, with `time_unit` unless they are seconds."
)


def survey(sample: Sample, reading: Reading) -> None:
    """Fills in the account. Raises Malformed where the features would be wrong."""
    account, given = reading.account, reading.hints.columns
    names = list(dict.fromkeys(name for columns in sample for name in columns.names))
    for role, name in given.items():
        if name and name not in names:
            raise Malformed(
                f"`columns` takes the {role} from {name!r}, but there are {some(names)}"
            )
    for columns, rows in sample.items():
        unit = f", with times in {columns.time_unit}" if columns.time_unit else ""
        account.layout = account.layout or columns.layout.name + unit
        account.columns |= columns.meanings | account.columns
        unused = {
            name: [row[at] for row in rows if row[at] not in (None, "")]
            for name, at in columns.unused
        }
        account.unused += [name for name in unused if name not in account.unused]
        files = [str(row[columns.indices["audio"]]) for row in rows]
        account.doubts.update(_bounds(columns, unused, given, len(set(files)) < len(files)))
        account.doubts.update(_labels({*columns.meanings, *given}, unused))


def _bounds(columns: Columns, unused: Unused, given: Mapping[str, Any], repeats: bool) -> Doubts:
    start, said = columns.meanings.get("start"), {*columns.meanings, *given}.intersection(TIMES)
    if "start" not in said and not columns.typed:  # NeMo's own loaders ignore such fields
        for name in (name for name in unused if _COUNTED.fullmatch(_words(name).replace(" ", ""))):
            raise Malformed(
                f"{name!r} is not in seconds; name the bounds in `columns` and set `time_unit`, "
                "or set `columns: {start: null}` if each file is one utterance already"
            )
    numeric = [name for name, values in unused.items() if values and all(map(_is_time, values))]
    ends = [name for name in numeric if _END.search(_words(name))]
    bounds = [name for name in numeric if name in ends or _START.search(_words(name))]
    onsets = [name for name in bounds if "onset" in name.lower()]
    if start and "start" not in given and "offset" in start.lower() and onsets:
        cause, is_wrong = f"{start} would be the start, though there is {onsets[0]}", True
        cure = f"If it is the end, set `columns: {{start: {onsets[0]}, end: {start}}}`."
    elif start and said == {"start"} and numeric and ("start", start) not in columns.layout.columns:
        cause = f"{start} has no end, while the numbers under {some(numeric)} are unused"
        cure = f"{_NAME_BOUNDS} To read each file to its end, set `columns: {{end: null}}`."
        is_wrong = bool(ends) or any(_LENGTH.search(_words(name)) for name in numeric)
    elif "start" not in said and bounds:
        cause = f"each row starts where its file does, while {some(bounds)} are unused"
        cure = f"{_NAME_BOUNDS} If the files are cut already, set `columns: {{start: null}}`."
        is_wrong = repeats or "end" in columns.meanings
    else:
        return
    if is_wrong:
        raise Malformed(f"{cause}. {cure}")
    yield cause, cure


def _labels(said: set[str], unused: Unused) -> Doubts:
    texts = [
        name
        for name, values in unused.items()
        if values and (_TEXT.search(_words(name)) or _are_sentences(values))
    ]
    speakers = [name for name, values in unused.items() if values and _SPEAKER.search(_words(name))]
    for role, names in ("text", texts), ("speaker", speakers):
        if names and not said & {role, f"{role}_file"}:
            yield (
                f"there is no {role}, while {some(names)} is unused",
                f"Set `columns: {{{role}: {names[0]}}}`, or `{{{role}: null}}` if there is none.",
            )


def _words(name: str) -> str:
    return " ".join(_WORD.findall(name)).lower()


def _is_time(value: Any) -> bool:
    try:
        number(value, "", decimal_comma=True)
    except Malformed:
        return value in (-1, "-1")
    return True


def _are_sentences(values: list[Any]) -> bool:
    return 2 * sum(type(v) is str and bool(_SENTENCE.search(v)) for v in values) >= len(values)
