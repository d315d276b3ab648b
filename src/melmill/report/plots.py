"""The page's plots, each made from report.json alone. None stands for nothing to show."""

import math

import numpy as np
from markupsafe import Markup

from melmill.base import Json
from melmill.base.wording import duration
from melmill.report.svg import COLOURS, Chart, bars, round_ticks, short

_MOST_BARS = 12
_MOST_SHARD_COLUMNS = 300
_MOST_SPLITS = 24


def hours(value: float) -> str:
    return duration(3600 * value)


def legend(facts: Json) -> list[str]:
    """The splits that each colour stands for."""
    splits, last = list(facts["splits"]), COLOURS - 1
    return splits if len(splits) <= COLOURS else [*splits[:last], f"{len(splits) - last} others"]


def durations(facts: Json) -> Markup | None:
    edges, names = facts["durations"]["edges"], legend(facts)
    if len(edges) < 2:
        return None
    counts = np.add.reduceat(list(facts["durations"]["utterances"].values()), range(len(names)))
    logs, tops = np.log10(edges).tolist(), counts.cumsum(axis=0)
    decades = logs[-1] - logs[0]
    factors = (1, 2, 3, 5, 7) if decades < 1.5 else (1, 2, 5) if decades < 3.5 else (1,)
    ticks = {math.log10(f) + n: short(f * 10.0**n) for n in range(-2, 6) for f in factors}
    span = logs[0] - 0.1, logs[-1] + 0.1
    chart = Chart("seconds", span, ticks, round_ticks(0, tops.max(), 1))
    for series, (split, own) in enumerate(zip(names, counts.tolist(), strict=True)):
        for at in np.flatnonzero(own).tolist():
            top = int(tops[series, at])
            tip = f"{split}: {own[at]:,} from {edges[at]:.3g} to {edges[at + 1]:.3g} s"
            chart.column(logs[at : at + 2], (top - own[at], top), series, tip)
    return chart.finish()


def top_speakers(facts: Json) -> Markup | None:
    rows = [
        (row["speaker"], row["hours"], hours(row["hours"])) for row in facts["speakers"]["most"]
    ]
    return bars("Hours by speaker", rows) if rows else None


def all_speakers(facts: Json) -> Markup | None:
    speakers = facts["speakers"]
    if speakers["count"] <= len(speakers["most"]):
        return None
    points, count = speakers["hours_by_rank"], speakers["count"]
    label = "speakers, from the most hours to the fewest"
    chart = Chart(label, (0, count), _counting(count), round_ticks(0, points[0][1]))
    chart.line(points, 0)
    return chart.finish()


def formats(facts: Json) -> Markup | None:
    named = [
        (f"{row['codec']}, {row['rate'] / 1000:g} kHz", row["hours"]) for row in facts["formats"]
    ]
    if len(named) > _MOST_BARS:
        rest = named[_MOST_BARS - 1 :]
        named[_MOST_BARS - 1 :] = [(f"{len(rest)} others", sum(own for _, own in rest))]
    rows = [(name, own, hours(own)) for name, own in named]
    return bars("Hours by codec and rate", rows) if rows else None


def bins(facts: Json, copy: str, figure: str) -> Markup | None:
    """`figure` is `mean` or `deviation`."""
    splits = enumerate(list(facts["splits"].values())[:_MOST_SPLITS])
    curves = {at: split["bins"][copy][figure] for at, split in splits if copy in split["bins"]}
    if not curves:
        return None
    values = np.array(list(curves.values()))
    low, last = 0 if figure == "deviation" else values.min(), values.shape[1] - 1
    chart = Chart("bin", (0, last), _counting(last), round_ticks(low, values.max(), 0.01))
    for series, curve in reversed(curves.items()):  # the first split on top
        chart.line(list(enumerate(curve)), series)
    return chart.finish()


def shards(facts: Json) -> Markup | None:
    """Where there are too many for a column each, the farthest of its neighbours stands in."""
    rows, splits = facts["shards"], list(facts["splits"])
    distances = [row["distance"] or 0 for row in rows]
    if len(rows) < 2:
        return None
    span = 0.5, len(rows) + 0.5
    chart = Chart("shard", span, _counting(len(rows)), round_ticks(0, max(distances), 0.05))
    step = -(-len(rows) // _MOST_SHARD_COLUMNS)
    for first in range(0, len(rows), step):
        stop = min(first + step, len(rows))
        at = max(range(first, stop), key=distances.__getitem__)
        tip = f"{rows[at]['raw']}: {distances[at]:.2f}, {hours(rows[at]['hours'])}"
        series = splits.index(rows[at]["split"])
        chart.column((first + 0.5, stop + 0.5), (0, distances[at]), series, tip)
    return chart.finish()


def rule_times(facts: Json) -> Markup:
    time = facts["time"]
    rows = [(name, r["seconds"], duration(r["seconds"])) for name, r in time["rules"].items()]
    return bars("Time by rule", rows, time["bottleneck"]["rule"])


def activities(facts: Json) -> Markup:
    bottleneck = facts["time"]["bottleneck"]
    rule = facts["time"]["rules"][bottleneck["rule"]]
    shares = {name: seconds / rule["job_seconds"] for name, seconds in rule["activities"].items()}
    rows = [(name, share, f"{share:.0%}") for name, share in shares.items()]
    return bars("Time by activity", rows, bottleneck["activity"])


def _counting(last: int) -> dict[float, str]:
    return {tick: short(tick) for tick in round_ticks(0, last, 1)}
