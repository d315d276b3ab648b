"""What the readers understood of a split, and what they doubt."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from melmill.base import Json

_NAMED = 12


@dataclass
class Account:
    """Only the process that makes the blocks adds to it, so no division of them changes it."""

    layouts: list[str] = field(default_factory=list)
    columns: list[tuple[str, str]] = field(default_factory=list)
    """Each a meaning and a name."""
    unused: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    """A folder's other files, by their extension."""
    remarks: list[str] = field(default_factory=list)
    doubts: dict[str, str] = field(default_factory=dict)
    """Each cause, with the setting that settles it."""
    has_places: bool = False
    """Whether rows have the column `PLACE`."""

    def summary(self) -> str:
        parts = [
            some(self.layouts),
            some(f"{role} = {name}" for role, name in self.columns),
        ]
        if self.unused:
            parts.append(f"unused: {some(self.unused)}")
        if self.skipped:
            kinds = (f"{count:,} {suffix}" for suffix, count in self.skipped.most_common())
            parts.append(f"{self.skipped.total():,} file(s) skipped: {some(kinds)}")
        return "; ".join(filter(None, parts + self.remarks))

    def to_json(self) -> Json:
        roles = dict(self.columns)
        doubts = [{"cause": cause, "cure": cure} for cause, cure in self.doubts.items()]
        return {
            "layout": some(self.layouts),
            "columns": {role: some(n for r, n in self.columns if r == role) for role in roles},
            "unused": list(dict.fromkeys(self.unused)),
            "skipped": dict(self.skipped),
            "doubts": doubts,
            "summary": self.summary(),
        }


def some(names: Iterable[str]) -> str:
    each = list(dict.fromkeys(names))
    return ", ".join(each[:_NAMED]) + f" and {len(each) - _NAMED:,} more" * (len(each) > _NAMED)
