"""What a reader understood of a corpus, and what it doubts."""

from collections import Counter
from dataclasses import dataclass, field

from melmill.base import Json

_NAMED = 12


@dataclass
class Account:
    """Only the process that makes the blocks fills it in, so no division of them changes it."""

    layout: str = ""
    columns: dict[str, str] = field(default_factory=dict)
    """By their meaning."""
    unused: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    """A folder's other files, by their extension."""
    doubts: dict[str, str] = field(default_factory=dict)
    """Each cause, with the setting that settles it."""

    def summary(self) -> str:
        parts = [self.layout, ", ".join(f"{role} = {name}" for role, name in self.columns.items())]
        if self.unused:
            parts.append(f"unused: {some(self.unused)}")
        if self.skipped:
            kinds = [f"{count:,} {suffix}" for suffix, count in self.skipped.most_common()]
            parts.append(f"{self.skipped.total():,} file(s) skipped: {some(kinds)}")
        return "; ".join(filter(None, parts))

    def to_json(self) -> Json:
        doubts = [{"cause": cause, "cure": cure} for cause, cure in self.doubts.items()]
        return vars(self) | {
            "skipped": dict(self.skipped),
            "doubts": doubts,
            "summary": self.summary(),
        }


def some(names: list[str]) -> str:
    return ", ".join(names[:_NAMED]) + f" and {len(names) - _NAMED:,} more" * (len(names) > _NAMED)
