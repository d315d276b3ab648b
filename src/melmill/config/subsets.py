"""Subsets and unions: the manifests that are not a split's own."""

from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from melmill.base import Json
from melmill.errors import ConfigError, require


@dataclass(frozen=True)
class Subset:
    """Its steps apply in the order of these fields."""

    source: str
    drop: list[str] = field(default_factory=list)
    where: str | None = None
    hours: float | None = None
    seed: int = 0


def subset(name: str, given: Json) -> Subset:
    require("from" in given, f"subsets.{name} needs `from`: the split that it is a part of.")
    require(
        "seed" not in given or given.get("hours") is not None,
        f"subsets.{name}.seed has no meaning without `hours`. Remove it, or set those.",
    )
    return Subset(given["from"], **{key: own for key, own in given.items() if key != "from"})


def in_order(subsets: dict[str, Subset], unions: dict[str, list[str]]) -> list[str]:
    """Their names, each after those that it is made from."""
    made_from = unions | {name: [own.source] for name, own in subsets.items()}
    try:
        return [name for name in TopologicalSorter(made_from).static_order() if name in made_from]
    except CycleError as error:
        circle = " -> ".join(error.args[1])
        raise ConfigError(
            f"Subsets are made from themselves: {circle}. Start at a split."
        ) from None
