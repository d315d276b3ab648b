"""A forecast, for programs and for people."""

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
        "free_bytes": disk.free(output),
        "cores": found.host.cores,
        "bottleneck": found.bottleneck,
        "sample": found.sample,
    }


def in_words(facts: Json) -> str:
    parts = ", ".join(f"{size(own)} {part}" for part, own in facts["disk_bytes_by_part"].items())
    fits, sample = facts["disk_bytes"] <= facts["free_bytes"], facts["sample"]
    gpus = [device for device in sample["devices"] if device != "cpu"]
    lines = {
        "Audio": f"{duration(facts['hours'] * 3600)} in {counted(facts['utterances'], 'utterance')}",
        "Disk": f"{size(facts['disk_bytes'])}: {parts}",
        "Free": size(facts["free_bytes"]) + ", which is too little" * (not fits),
        "Time": f"{duration(facts['seconds'])} on {' and '.join([counted(facts['cores'], 'core'), *gpus])}",
        "Bottleneck": "{what}, in {rule}. {cure}".format(**facts["bottleneck"]),
        "Sample": f"{duration(sample['hours'] * 3600)} in {counted(sample['utterances'], 'utterance')}, and {sample['rejected']:,} rejected",
    }
    return "\n".join(f"{name:12}{text}" for name, text in lines.items())
