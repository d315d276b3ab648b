"""How much disk a plan still needs, from its hours and its options alone."""

import logging
import os
import shutil
from collections import Counter
from itertools import product
from pathlib import Path

from melmill.base.wording import size
from melmill.config import NORMALIZED, RAW
from melmill.errors import MelmillError
from melmill.store import Plan
from melmill.store.exports import chosen_exports

# For each utterance, beside its values and its moments: listings, manifests, HDF5's own records.
_RECORD_BYTES = {RAW: 1000, NORMALIZED: 500}

log = logging.getLogger(__name__)


def needs(plan: Plan) -> Counter[str]:
    """Bytes, by copy and export."""
    settings, options, found = plan.settings, plan.settings.features, Counter[str]()
    moments = 2 * (options.dim + 1) * 8 * (1 + settings.needs_speaker_stats)
    for shard in plan.shards:
        frames, utterances = (
            shard.group.seconds * options.sample_rate / options.hop,
            shard.group.utterances,
        )
        for copy in settings.computed:
            if not plan.is_done(*shard.job(copy)):
                values = frames * settings.dim(copy) * (copy in settings.copies)
                records = utterances * (_RECORD_BYTES[copy] + moments * (copy == RAW))
                found[copy] += round(values * settings.bytes_per_value + records)
        for export, copy in product(chosen_exports(settings), settings.copies):
            if not plan.is_done(export.rules[0], shard.name(copy)):
                values, records = frames * settings.dim(copy), utterances * _RECORD_BYTES[RAW]
                found[export.name] += round(values * export.bytes_per_value + records)
    return found


def _nearest_folder(path: Path) -> Path:
    """Itself, or the one that it would be made in."""
    return next(filter(Path.is_dir, [path.resolve(), *path.resolve().parents]))


def beside(output: Path) -> Path | None:
    """A folder on the disk of `output`, but not within it, in which others may be made."""
    folder = _nearest_folder(output.resolve().parent)
    if folder.stat().st_dev == _nearest_folder(output).stat().st_dev and os.access(folder, os.W_OK):
        return folder
    log.warning(
        "Nothing can be written beside %s, so the temporary folder's disk stands in.", output
    )
    return None


def free(output: Path) -> int:
    return shutil.disk_usage(_nearest_folder(output)).free


def describe(needed: Counter[str], output: Path) -> str:
    parts = ", ".join(f"{size(count)} {part}" for part, count in needed.items())
    room = free(output)
    verdict = f"but has only {size(room)}" if needed.total() > room else f"and has {size(room)}"
    return f"The disk of {output} needs {size(needed.total())} ({parts}), {verdict} free."


def check(plan: Plan) -> None:
    if (needed := needs(plan)).total() > free(plan.layout.root):
        raise MelmillError(
            f"{describe(needed, plan.layout.root)} Make room (`melmill clean` removes superseded "
            "shards), choose another output, or need less with storage.compression: lilcom or "
            "keep_raw: false."
        )
