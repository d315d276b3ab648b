"""Tab-separated tables in which users' text stays text, and from which it comes back exactly.

A cell that a spreadsheet or pandas would take for something else gets an apostrophe in front, as
does one that starts with an apostrophe. So the text is the cell less one leading apostrophe.
"""

import re
from collections.abc import Iterable

_MONTH = r"(?=[adfjmnos])"  # spares most texts the list
_MONTH += r"(jan|feb|mar|apr|may|june?|july?|aug|sept?|oct|nov|dec|january|february|march|april"
_MONTH += r"|august|september|october|november|december)"
_MISTAKEN = re.compile(
    rf"""
      [=+\-@'\#\s]                                            # a formula, an error value
    | ( [$€£(]? [\d.,]+ (e[+-]?\d+)? [%)]?                    # a number
      | \d{{1,4}} [-/.:] \d{{1,2}} ([-/.:]\d{{1,4}})? ([ t][\d:.]+)? (\ ?[ap]m)?
      | \d{{1,2}} [-/] \d{{4}}                                # a date or a time
      | (\d{{1,2}}[-/ ]?)? {_MONTH} [-/ ]? \d{{1,4}} | \d{{1,2}} [-/ ]? {_MONTH}
      | n/?a | <na> | nan | null | none | true | false | inf | infinity | 1\.\#(ind|qnan)
      ) \s* \Z
    """,
    re.VERBOSE | re.IGNORECASE,
).match
_LONGEST_WORDED = len("september 2000")
"""Of what is mistaken and starts with a letter."""
_LATER_FORMULA = re.compile(r"[,;] *[=+\-@]").search
"""A spreadsheet may also split at commas and semicolons, and find a formula behind one."""


def cell(text: str) -> str:
    """Plain tests spare most texts the patterns, which are slow."""
    if not (text[:1].isalpha() and len(text.rstrip()) > _LONGEST_WORDED) and _MISTAKEN(text):
        text = f"'{text}"
    breaks = "\t" in text or "\n" in text or "\r" in text or '"' in text
    if breaks or (("," in text or ";" in text) and _LATER_FORMULA(text)):
        return '"' + text.replace('"', '""') + '"'
    return text


def line(cells: Iterable[str]) -> str:
    return "\t".join(map(cell, cells)) + "\n"


def encode(lines: Iterable[str]) -> bytes:
    """The bytes of a file name that are not UTF-8 appear as escapes."""
    return "".join(lines).encode(errors="backslashreplace")
