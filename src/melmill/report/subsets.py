"""Chooses a subset's utterances from the rows of utterances.tsv.gz."""

import ast
import io
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from melmill.base import Json, text_bytes
from melmill.config import Settings
from melmill.config.subsets import Subset
from melmill.errors import ConfigError, require
from melmill.report import utterances
from melmill.report.quality.faults import faults

Mask = NDArray[np.bool_]

_FROM_THE_LISTING = {"speaker", "text", "characters", "findings"}


def columns(subset: Subset) -> set[str]:
    """Those that it needs."""
    return {
        "split",
        "seconds",
        *["findings"] * bool(subset.drop),
        *["id"] * bool(subset.hours),
    } | _named(subset)


def reads_labels(subset: Subset, settings: Settings) -> bool:
    of_text = {fault.name for fault in faults(settings.features) if fault.needs_text}
    return bool(_named(subset) & _FROM_THE_LISTING or of_text.intersection(subset.drop))


def reads_other_splits(subset: Subset) -> bool:
    return "leak" in subset.drop or "findings" in _named(subset)


def check(settings: Settings) -> None:
    """What can be refused before any audio is read."""
    known = [fault.name for fault in faults(settings.features)]
    for name, subset in settings.subsets.items():
        for finding in subset.drop:
            require(
                finding in known,
                f"subsets.{name}.drop: '{finding}' is no finding. Choose from: {', '.join(known)}.",
            )
        if subset.where is not None:
            row = "\t".join("1" for _ in utterances.COLUMNS)
            example = io.BytesIO(f"{utterances.HEADER}{row}\n".encode())
            _satisfy(name, subset.where, utterances.read(example, columns(subset), None))


def choose(name: str, subset: Subset, table: Any, source: Mask) -> tuple[Mask, Json]:
    """Also returns how many utterances each step has left out."""
    rows, left_out = table[source], {}

    def keep(step: str, mask: Any) -> Any:
        left_out[step] = int(len(rows) - mask.sum())
        return rows[mask]

    for finding in subset.drop:
        rows = keep(finding, ~rows["findings"].str.contains(rf"\b{finding}\b"))
    if subset.where is not None:
        rows = keep("where", _satisfy(name, subset.where, rows))
    if subset.hours:
        rows = keep("hours", _drawn(rows, subset.hours, subset.seed))
    chosen = np.zeros(len(table), bool)
    chosen[rows.index] = True
    return chosen, left_out


def _named(subset: Subset) -> set[str]:
    return set(re.findall(r"\w+", subset.where or "")).intersection(utterances.COLUMNS)


def _satisfy(name: str, expression: str, rows: Any) -> Any:
    try:
        one_line = " ".join(expression.splitlines())
        _refuse_text_against_numbers(one_line, rows)
        result = rows.eval(one_line, engine="python", local_dict={}, global_dict={})
        if getattr(result, "shape", None) != (len(rows),) or result.dtype != bool:
            raise TypeError("it is not true or false of each utterance")
    except Exception as error:  # whatever the expression can do wrong
        raise ConfigError(
            f"subsets.{name}.where cannot be applied: {error}. Write a condition such as "
            f"`seconds < 20 and speaker != 'a'` on these columns: {', '.join(utterances.COLUMNS)}."
        ) from None
    return result


def _refuse_text_against_numbers(expression: str, rows: Any) -> None:
    """pandas would find the speaker '19' unequal to 19, and say nothing."""
    texts = set(rows.select_dtypes(exclude="number"))
    for node in ast.walk(ast.parse(expression.replace("`", "").strip())):
        sides = [node.left, *node.comparators] if isinstance(node, ast.Compare) else []
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "isin":
            sides = [getattr(node.func, "value", node), *node.args]
        names = [side.id for side in sides if isinstance(side, ast.Name) and side.id in texts]
        values = (own for side in sides for own in getattr(side, "elts", [side]))
        for value in (own.value for own in values if isinstance(own, ast.Constant)):
            if names and not isinstance(value, str):
                raise TypeError(f"{names[0]} is text, so {value!r} needs quotes")


def _drawn(rows: Any, hours: float, seed: int) -> Mask:
    """By a hash of each id, so that more hours hold the fewer, and order does not count."""
    lots = (xxh3_64_intdigest(text_bytes(f"{seed} {name}")) for name in rows["id"])
    order = np.argsort(np.fromiter(lots, np.uint64), kind="stable")
    seconds = rows["seconds"].to_numpy()[order]
    drawn = np.zeros(len(rows), bool)
    drawn[order[seconds.cumsum() - seconds < hours * 3600]] = True
    return drawn
