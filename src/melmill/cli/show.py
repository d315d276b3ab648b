"""Gives one utterance's facts, and a picture of its waveform and features."""

import shutil
from pathlib import Path

import numpy as np

from melmill.errors import MelmillError, require
from melmill.report.pictures import as_png, as_text
from melmill.report.portrait import Portrait, portraits
from melmill.store import Layout, Plan

_PIXELS = 1000, 160
_LINES = 9


def show(output: Path, name: str, split: str | None, png: Path | None) -> None:
    plan = Plan.load(Layout(output))
    splits = plan.settings.splits_of(split) if split else list(plan.settings.corpus)
    require(
        bool(splits), f"{output} has no split '{split}'. Choose from: {plan.settings.manifests}."
    )
    try:
        found = portraits(plan, name, splits)
        if not found:
            raise MelmillError(
                f"'{name}' is not in {' or '.join(splits)} of {output}. "
                "report/utterances.tsv.gz has the ids, without those that were filtered."
            )
        require(len(found) == 1 or not png, f"Several splits have '{name}'. Choose with --split.")
        for portrait in found:
            _show(portrait, png)
    except FileNotFoundError as error:
        raise MelmillError(f"{error.filename} is missing. Run the workflow to its end.") from None


def _show(portrait: Portrait, png: Path | None) -> None:
    for name, value in portrait.facts().items():
        print(f"{name:14}{_printable(value) or '-'}")
    panels, width = list(portrait.panels()), min(shutil.get_terminal_size().columns, 160)
    for panel in panels:
        print(f"\n{panel.caption}")
        if not png and panel.values is not None:
            print(as_text(panel.shades(width, _LINES)))
    if png:
        drawn = [np.pad(panel.shades(*_PIXELS), ((2, 2), (0, 0))) for panel in panels]
        png.parent.mkdir(parents=True, exist_ok=True)
        png.write_bytes(as_png(np.concatenate(drawn)))
        print(f"\n{png} shows these, from top to bottom.")


def _printable(text: str) -> str:
    """A transcript must not steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
