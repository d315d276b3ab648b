"""Runs the real workflow, and reads its timings from the jobs' receipts."""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from melmill.store.layout import Layout

COMPACT = {"storage": {"compression": "lilcom"}, "cmvn": {"mode": "none"}}


class Timing(NamedTuple):
    wall: float
    """Of the whole command."""
    spans: dict[str, float]
    """By rule, the seconds from its first start to its last end."""
    hours: float
    memory_mb: int
    """The peak of the largest job."""
    gpu_memory_mb: int
    timeline: str
    early_checks: float
    """The most seconds that the extraction of a shard has spent on checks."""


def run(
    corpus: Path, output: Path, cores: int, *flags: str, checkout: Path | None = None, **config
) -> Timing:
    """`checkout` is another version of melmill, to run instead."""
    output.mkdir(parents=True)
    config |= {"corpus": str(corpus), "output": str(output)}
    (output / "config.json").write_text(json.dumps(config))
    command = [sys.executable, "-m", "melmill", "run", "--cores", str(cores), *flags]
    command += ["--configfile", "config.json"]
    environment = checkout and environment_of(checkout)
    began = time.time()
    done = subprocess.run(command, cwd=output, env=environment, capture_output=True, text=True)
    wall = time.time() - began
    if done.returncode:
        raise RuntimeError(done.stderr[-4000:])

    folders = Layout(output).receipt("*", "*").parents[1].iterdir()
    by_rule = {f.name: [json.loads(p.read_text()) for p in f.glob("*.json")] for f in folders}
    jobs = by_rule["extract"]
    memory = [
        max(job.get(kind, 0) for jobs in by_rule.values() for job in jobs)
        for kind in ("peak_memory_mb", "peak_gpu_memory_mb")
    ]
    times = {rule: _times(jobs, began) for rule, jobs in by_rule.items() if jobs}
    spans = {rule: last - first for rule, (first, last) in times.items()}
    lines = sorted(_describe(rule, jobs, began) for rule, jobs in by_rule.items() if jobs)
    early = max(job["activities"].get("reference", 0) for job in jobs)
    return Timing(wall, spans, sum(job["hours"] for job in jobs), *memory, "\n".join(lines), early)


def environment_of(checkout: Path) -> dict[str, str]:
    return os.environ | {"PYTHONPATH": f"{checkout}/src:{os.getenv('PYTHONPATH', '')}"}


def _times(jobs: list[dict], began: float) -> tuple[float, float]:
    first = min(job["started"] for job in jobs)
    return first - began, max(job["started"] + job["seconds"] for job in jobs) - began


def _describe(rule: str, jobs: list[dict], began: float) -> str:
    first, last = _times(jobs, began)
    activities = sum((Counter(job["activities"]) for job in jobs), Counter())
    mean = ", ".join(f"{name} {seconds / len(jobs):.1f}" for name, seconds in activities.items())
    return f"    {first:5.1f} to {last:5.1f} s  {rule} x{len(jobs)}: {mean}"
