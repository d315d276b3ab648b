"""A forecast, for programs and for people."""

from dataclasses import replace
from pathlib import Path

from melmill.base import Json
from melmill.base.wording import counted, duration, size
from melmill.workflow.driver import disk
from melmill.workflow.estimating.forecast import Forecast


def facts(found: Forecast, output: Path) -> Json:
    return {
        "hours": found.hours,
        "utterances": found.utterances,
        "disk_bytes": found.disk.total(),
        "seconds": found.seconds,
        "disk_bytes_by_part": found.disk,
        "compact_disk_bytes": _compact_bytes(found),
        "free_bytes": disk.free(output),
        "cores": found.host.cores,
        "bottleneck": found.bottleneck,
        "sample": found.sample,
    }


def in_words(facts: Json) -> str:
    needed, free, sample = facts["disk_bytes"], facts["free_bytes"], facts["sample"]
    parts = ", ".join(f"{size(own)} {part}" for part, own in facts["disk_bytes_by_part"].items())
    devices = [counted(facts["cores"], "core"), *(own for own in sample["devices"] if own != "cpu")]
    lines = {
        "Audio": _amount(facts),
        "Disk": f"{size(needed)}: {parts}",
        "Free": size(free) + ", which is too little" * (needed > free),
    }
    if compact := facts["compact_disk_bytes"]:
        saving = f"{size(needed - compact)} less, with storage: {{compression: lilcom}}"
        lines["Compact"] = f"about {size(compact)}, or {saving}"
    lines |= {
        "Time": f"{duration(facts['seconds'])} on {' and '.join(devices)}",
        "Bottleneck": "{what}, in {rule}. {cure}".format(**facts["bottleneck"]),
        "Sample": f"{_amount(sample)}, beside {sample['rejected']:,} rejected",
    }
    return "\n".join(f"{name:12}{text}" for name, text in lines.items())


def _amount(audio: Json) -> str:
    return f"{duration(audio['hours'] * 3600)} in {counted(audio['utterances'], 'utterance')}"


def _compact_bytes(found: Forecast) -> int | None:
    """By the usual size of speech. None if it is compact already, or cannot be."""
    plan, settings = found.plan, found.plan.settings
    if settings.is_compact or not settings.features.use_log_fbank:
        return None
    compact = replace(plan, settings=replace(settings, compression="lilcom"))
    kept = disk.needs(compact).total() / disk.needs(plan).total()
    return round((found.disk.total() - found.disk["other"]) * kept) + found.disk["other"]
