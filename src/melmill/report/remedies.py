"""The lines of config that act on a check's finding."""

import math
from itertools import count

import yaml

from melmill.audio.levels import FULL_SCALE
from melmill.config import Settings

_MOST_SPLITS = 12


def dropping(finding: str, splits: list[str], settings: Settings) -> str:
    """For a finding in `splits`: subsets without it, which also take over the statistics."""
    training = [n for n in settings.stats_from if set(splits) & set(settings.splits_of(n))]
    others = [split for split in splits if split not in settings.splits_of(*training)]
    if finding == "leak":  # one side has to go, and a test set should stay as it is
        others = [] if training else others[:1]
    sources = [name for name in training if not _drops(name, finding, settings)]
    sources += [split for split in others if not dropped_by(finding, [split], settings)]
    names = {source: _free_name(source, settings) for source in sources[:_MOST_SPLITS]}
    lines = [
        f"  {_flow(new)}: {_flow({'from': old, 'drop': [finding]})}\n" for old, new in names.items()
    ]
    if settings.stats is None and names.keys() & training:
        lines.append(
            f"cmvn:\n  stats_from: {_flow([names.get(n, n) for n in settings.stats_from])}\n"
        )
    return "".join(["subsets:\n", *lines]) if lines else ""


def dropped_by(finding: str, splits: list[str], settings: Settings) -> str:
    """Words for the subsets of `splits` that are rid of it, if there are any."""
    own = (name for name in settings.subsets if set(splits) & set(settings.splits_of(name)))
    names = [name for name in own if _drops(name, finding, settings)]
    return f"left out of {', '.join(names)}" * bool(names)


def dithering(settings: Settings) -> str:
    """One step of 16 bits, as Kaldi has it."""
    step = settings.features.sample_scale / FULL_SCALE
    can_help = settings.features.dither == 0 and not settings.features.IS_FIXED
    return f"features:\n  dither: {step:.6f}\n" * can_help


def _drops(name: str, finding: str, settings: Settings) -> bool:
    if subset := settings.subsets.get(name):
        return finding in subset.drop or _drops(subset.source, finding, settings)
    parts = settings.shuffled.get(name, [])
    return bool(parts) and all(_drops(part, finding, settings) for part in parts)


def _free_name(source: str, settings: Settings) -> str:
    names = (f"{source[:90]}-kept{number if number > 1 else ''}" for number in count(1))
    return next(name for name in names if name not in settings.manifests)


def _flow(value: object) -> str:
    text = yaml.safe_dump(
        [value], default_flow_style=True, sort_keys=False, allow_unicode=True, width=math.inf
    )
    return text.strip()[1:-1]
