"""Looks at a listing's first rows for columns that seem to mean more than they were taken for."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from melmill.corpus.account import some
from melmill.corpus.names import TIMES
from melmill.corpus.reading import Reading
from melmill.corpus.rows import NO_VALUE, RowFormat
from melmill.errors import CorpusError

Rows = Sequence[Sequence[Any]]
Unused = dict[str, list[Any]]

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_UNIT = r"(time|s|ms|sec|sample|frame)*\b"
_START = rf"\b(t|x|seg|segment)?(start|beg|begin|onset){_UNIT}|\bfrom$|^from\b|\b[tx]min"
_END = rf"\b(t|x|seg|segment)?(end|stop|offset){_UNIT}|^(to|until|finish)\b|\b[tx]max"
_LENGTH = r"^((seg|segment|audio|clip) )?(len|length|dur|duration)\b"
_PAIR = re.compile(r"(time|span|bounds|range|segment)\w*\.[01]$", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,:' \xa0\u202f]*(e[-+]?\d+)?(m?s|sec)?", re.IGNORECASE)
_COUNTED = r"^(start|begin|offset|end|stop) ?(time)? ?(sample|frame)s?$"
_TEXT = r"\b(text|txt|transcript|transcription|sentence)s?$"
_SPEAKER = r"\b(speaker|spk|spkr|talker)( ?(id|name|label))?$"
_SENTENCE = re.compile(r"[^\W\d_][,.;]? [^\W\d_]|[\u0e00-\u0eff\u3040-\u9fff]{2}")
_NAME_BOUNDS = (
    "If they are bounds, name them, as in `columns: {start: NAME, end: NAME}` or "
    "`{duration: NAME}`, with `time_unit` unless they are seconds."
)


def survey(sample: Mapping[RowFormat, Rows], reading: Reading, where: str) -> None:
    """Adds to the account, and refuses the listing where the features would be wrong."""
    account, given = reading.account, reading.hints.columns
    names = [name for form in sample for name in form.names]
    for role, name in given.items():
        if names and name and name not in names:
            raise CorpusError(
                f"{where}: `columns` takes the {role} from {name!r}, but there are {some(names)}"
            )
    for form, rows in sample.items():
        unused = _unused(form, rows)
        files = {str(row[form.indices["audio"]]) for row in rows}
        for cause, cure, is_wrong in _bounds(form, unused, given, len(files) < len(rows)):
            if is_wrong:
                raise CorpusError(f"{where}: {cause}. {cure}")
            account.doubts[cause] = cure
        account.doubts.update(_labels({*form.meanings, *given}, unused))
        if "text" in form.meanings and "text" not in given:
            account.doubts.update(_better_text(form, rows, unused))
        if not (form.typed or form.meanings.keys() & TIMES):
            reading.refuse(f"{where}, where no column is taken for a time", "time_unit")
        account.layouts.append(form.layout.name + f" (in {form.time_unit})" * bool(form.time_unit))
        account.columns += form.meanings.items()
        account.unused += unused


def _unused(form: RowFormat, rows: Rows) -> Unused:
    """The values that are filled in. An object stands for its fields."""
    unused: Unused = defaultdict(list)
    taken = {"", *form.meanings.values()}
    for row in rows:
        for name, value in zip(form.names, row, strict=False):
            fields = {} if name in taken else _opened(name, value, "text" not in form.meanings)
            for field, own in fields.items():
                if field not in taken:
                    unused[field] += [own] * (str(own).lower() not in NO_VALUE)
    return unused


def _opened(name: str, value: Any, lacks_text: bool) -> dict[str, Any]:
    """Beside a text, a list of objects is likely to be an alignment, whose times are no bounds."""
    if type(value) is list and len(value) == 2 and all(map(_is_number, value)):
        value = dict(enumerate(value))
    elif type(value) is list and value and type(value[0]) is dict and lacks_text:
        name, value = f"{name}.0", value[0]
    return {f"{name}.{key}": value[key] for key in value} if type(value) is dict else {name: value}


def _bounds(
    form: RowFormat, unused: Unused, given: Mapping[str, Any], repeats: bool
) -> Iterator[tuple[str, str, bool]]:
    """A cause, its cure, and whether it is more than a doubt."""
    start, said = form.meanings.get("start"), {*form.meanings, *given}.intersection(TIMES)
    numeric = [name for name, values in unused.items() if values and all(map(_is_number, values))]
    bounds = _like(f"{_START}|{_END}", numeric) + list(filter(_PAIR.search, numeric))
    rivals = _like("onset" if form.layout.starts_at_offset else "onset|^(start|begin)", numeric)
    if start and "start" not in given and "offset" in start.lower() and rivals:
        cure = (
            f"Say which is the start, as in `columns: {{start: {rivals[0]}, end: {start}}}` or "
            f"`{{start: {start}}}`."
        )
        is_wrong = "end" in form.meanings or bool(_like("onset", rivals))
        yield f"{start} would be the start, though there is {rivals[0]}", cure, is_wrong
    elif start and said == {"start"} and numeric:
        cause = f"{start} has no end, while the numbers under {some(numeric)} are unused"
        cure = f"{_NAME_BOUNDS} To read each file to its end, set `columns: {{end: null}}`."
        yield cause, cure, bool(_like(f"{_END}|{_LENGTH}", numeric))
    elif "start" not in said and bounds:
        cause = f"each row starts where its file does, while {some(bounds)} are unused"
        cure = f"{_NAME_BOUNDS} If the files are cut already, set `columns: {{start: null}}`."
        if not form.typed and (counted := _like(_COUNTED, bounds)):  # NeMo ignores such fields
            yield f"{counted[0]!r} is not in seconds", cure, True
        yield cause, cure, repeats or "end" in form.meanings


def _labels(said: set[str], unused: Unused) -> Iterator[tuple[str, str]]:
    filled = [name for name, values in unused.items() if values]
    texts = _like(_TEXT, filled) + [name for name in filled if _are_sentences(unused[name])]
    for role, names in ("text", texts), ("speaker", _like(_SPEAKER, filled)):
        if names and not said & {role, f"{role}_file"}:
            yield (
                f"there is no {role}, while {some(names)} is unused",
                f"Set `columns: {{{role}: {names[0]}}}`, or `{{{role}: null}}` if there is none.",
            )


def _better_text(form: RowFormat, rows: Rows, unused: Unused) -> Iterator[tuple[str, str]]:
    own, at = form.meanings["text"], form.indices["text"]
    others = [name for name in _like(_TEXT, list(unused)) if _are_sentences(unused[name])]
    if others and not any(_are_sentences([row[at]]) for row in rows):
        yield (
            f"the text is taken from {own}, while {others[0]} has the sentences",
            f"Set `columns: {{text: {others[0]}}}`, or `{{text: {own}}}` if that is right.",
        )


def _like(pattern: str, names: list[str]) -> list[str]:
    """The pattern sees a name as words in lower case."""
    return [name for name in names if re.search(pattern, " ".join(_WORD.findall(name)).lower())]


def _is_number(value: Any) -> bool:
    """Also one that is no valid time: one such cell must not hide a whole column."""
    return type(value) in (int, float) or (type(value) is str and bool(_NUMBER.fullmatch(value)))


def _are_sentences(values: list[Any]) -> bool:
    return 2 * sum(type(v) is str and bool(_SENTENCE.search(v)) for v in values) >= max(
        1, len(values)
    )
