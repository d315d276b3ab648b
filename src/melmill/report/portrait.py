"""One utterance of an output: its facts, its waveform and its features."""

import csv
import gzip
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import dropwhile

import numpy as np

from melmill.config import RAW
from melmill.errors import Rejected
from melmill.features.filters import Floats
from melmill.report import tables
from melmill.report.excerpts import beginning
from melmill.report.pictures import SHADES, Shades, shaded
from melmill.report.utterances import COLUMNS
from melmill.store import Index, Plan, Shard, ShardReader, read_listing
from melmill.store.locator import Locator
from melmill.store.selection import selected

_SEEN_SECONDS = 40


@dataclass(frozen=True)
class Panel:
    caption: str
    values: Floats | None
    """Samples, or frames. Without them, the caption says why."""

    def shades(self, width: int, height: int) -> Shades:
        if self.values is None or not len(self.values):
            return np.zeros((0, width), np.uint8)
        if self.values.ndim == 1:
            return _waveform(self.values, width, height)
        values = _resized(_resized(np.nan_to_num(self.values), width).T, height)[::-1]
        return shaded(values, *np.percentile(values, [2, 99.5]))


class Portrait:
    def __init__(self, plan: Plan, shard: Shard, row: int) -> None:
        self._plan, self._shard, self._row = plan, shard, row
        (entry,) = read_listing(plan.layout.listing(shard.group.listing), {row})
        self._utterance = entry.utterance
        rejected = Index.load(plan.layout.index(RAW, shard.raw)).about["rejected"]
        self._rejection = next((own for own in rejected if own["row"] == row), None)

    def facts(self) -> dict[str, str]:
        plan, shard, utterance = self._plan, self._shard, self._utterance
        facts = {"id": utterance.id, "split": shard.group.split, "audio": utterance.audio.text}
        if utterance.start or utterance.duration:
            facts["segment"] = (
                f"from {utterance.start:g} s"
                + f", for {utterance.duration} s" * bool(utterance.duration)
            )
        if self._rejection:
            return facts | {"rejected": "{reason}: {detail}".format(**self._rejection)}
        facts |= self._in_the_table()
        if plan.settings.subsets:
            facts["subsets"] = ", ".join(filter(self._is_in, plan.settings.subsets))
        for copy in plan.settings.copies:
            facts[copy] = f"row {self._row} of {plan.layout.shard(copy, shard.name(copy))}"
        return facts

    def panels(self) -> Iterator[Panel]:
        """Of up to the first 40 seconds."""
        options, seconds = self._plan.settings.features, _SEEN_SECONDS * self._utterance.speed
        try:
            samples, rate = beginning(self._utterance, options.sample_rate, seconds)
            peak = np.abs(samples).max(initial=0)
            yield Panel(
                f"waveform: {len(samples) / rate:.2f} s, with a peak of {peak:.3g}", samples
            )
        except Rejected as why:
            yield Panel(f"waveform: the audio cannot be read ({why.reason})", None)
        for copy in self._plan.settings.copies if not self._rejection else ():
            with ShardReader.named(self._plan, self._shard.name(copy)) as stored:
                values = stored[self._row][: _SEEN_SECONDS * options.sample_rate // options.hop]
            span = f"from {values.min():.3g} to {values.max():.3g}"
            yield Panel(f"{copy}: {len(values)} x {values.shape[1]}, {span}", values.astype(float))

    def _in_the_table(self) -> dict[str, str]:
        path, cells = (
            self._plan.layout.report("utterances.tsv.gz"),
            [self._shard.group.split, self._utterance.id],
        )
        start = tables.encode([tables.line(cells)])[:-1] + b"\t"
        if not path.exists():
            return {"findings": "not known until a run has written the report"}
        csv.field_size_limit(sys.maxsize)
        with gzip.open(path) as file:
            lines = dropwhile(lambda line: not line.startswith(start), file)
            row = next(csv.reader(map(bytes.decode, lines), delimiter="\t"), [])
        return {name: cell.removeprefix("'") for name, cell in zip(COLUMNS, row, strict=False)}

    def _is_in(self, subset: str) -> bool:
        return any(
            own == self._shard and kept[self._row] for own, kept in selected(self._plan, subset)
        )


def portraits(plan: Plan, utterance_id: str, splits: list[str]) -> list[Portrait]:
    """Each split may have one of this id."""
    places = (Locator(plan, split).find(utterance_id) for split in splits)
    return [Portrait(plan, *place) for place in places if place]


def _waveform(samples: Floats, width: int, height: int) -> Shades:
    """Scaled to its peak."""
    starts = np.arange(width) * len(samples) // width
    scaled = np.nan_to_num(samples / (np.abs(samples).max() or 1))
    top, bottom = (
        np.rint((1 - extreme.reduceat(scaled, starts)) * (height - 1) / 2)
        for extreme in (np.maximum, np.minimum)
    )
    rows = np.arange(height)[:, None]
    return (((top <= rows) & (rows <= bottom)) * (SHADES * 3 // 4)).astype(np.uint8)


def _resized(values: Floats, rows: int) -> Floats:
    """Rows are averaged, or repeated."""
    bounds = np.arange(rows + 1) * len(values) // rows
    return np.add.reduceat(values, bounds[:-1]) / np.maximum(np.diff(bounds), 1)[:, None]
