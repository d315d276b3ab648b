"""Two trials of different sizes tell what is fixed from what grows with the corpus."""

import logging
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from melmill.base import Json
from melmill.base.wording import duration
from melmill.config import Settings
from melmill.report.timing import explained
from melmill.store import Layout, Plan
from melmill.workflow.driver import disk
from melmill.workflow.driver.account import tell_of_corpus
from melmill.workflow.driver.gpus import local_gpu_jobs
from melmill.workflow.estimating.sample import sample_of
from melmill.workflow.estimating.trial import Host, Trial, amount_of, run_trial, warm_up
from melmill.workflow.forks.server import serving
from melmill.workflow.planning.planner import Planner

_FIRST_HOURS = {False: 0.08, True: 0.4}  # for each core, without and with a GPU
_GROWTH, _LARGEST_SHARE = 8, 0.25
_TELLING_SECONDS = 3  # a smaller difference between two trials would be mostly noise
_UNTRIED_SECONDS = 0.8  # for Snakemake to read its rules, and for the verdict
_SECONDS_BETWEEN_JOBS = 0.05

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Forecast:
    """Of a run from nothing."""

    plan: Plan
    host: Host
    hours: float
    utterances: int
    disk: Counter[str]
    seconds: float
    bottleneck: Json
    sample: Json
    """Its hours, utterances and rejections, and the devices that it ran on."""


def forecast(settings: Settings, cores: int, scratch: Path, began: float) -> Forecast:
    """`began` is when this process started to do what a run does before its first job."""
    with serving(settings.downloads, stderr=subprocess.DEVNULL) as command:
        planner = Planner(replace(settings, output=str(scratch / "plan")), cores)
        tell_of_corpus(planner.plan)
        gpu_jobs = local_gpu_jobs(settings.device, None, cores, settings.downloads)
        planner.commit(on_gpus=bool(gpu_jobs))
        planning, plan = time.monotonic() - began, Plan.load(planner.plan.layout)
        host = Host(cores, gpu_jobs, command)
        trials, whole = _trials(plan, host, Layout(scratch / "trial")), amount_of(plan)
    base, last = trials[max(0, len(trials) - 2)], trials[-1]

    def projected(at_last: float, at_base: float) -> float:
        """What the rest of the corpus adds."""
        grown = last.amount - base.amount
        slope = (at_last - at_base) / grown if grown > 0 else at_last / last.amount
        return max(0, slope) * (whole - last.amount)

    waves = [
        (wave.seconds + projected(wave.work, small.work), wave.rules)
        for wave, small in zip(last.waves, base.waves, strict=True)
    ]
    seconds = [own + _SECONDS_BETWEEN_JOBS for own, _ in waves]
    seconds += seconds[-1:] * bool(settings.subsets)  # they take as long as the report
    sizes = Counter(
        {
            part: round(own + projected(own, base.disk[part]))
            for part, own in last.disk.items()
            if part != "page"
        }
    )
    sizes["other"] += last.disk["page"]
    splits = last.report["splits"].values()
    sample = {
        key: sum(split[key] for split in splits) for key in ("hours", "utterances", "rejected")
    }
    return Forecast(
        plan,
        host,
        hours=sample["hours"] * whole / last.amount,
        utterances=sum(group.utterances for group in plan.inventory.groups),
        disk=sizes,
        seconds=planning + _UNTRIED_SECONDS + sum(seconds),
        bottleneck=_bottleneck(last, max(waves)[1], whole / last.amount),
        sample=sample | {"devices": last.report["computed"]["devices"]},
    )


def _trials(plan: Plan, host: Host, layout: Layout) -> list[Trial]:
    """Each larger than the one before, until the difference shows."""
    share = _FIRST_HOURS[host.gpu_jobs > 0] * host.cores * 3600 / amount_of(plan)
    room = disk.free(layout.root) / 2 / disk.needs(plan).total()
    most = min(1, room, max(_LARGEST_SHARE, _GROWTH * share))
    share = 1 if most == 1 else min(share, most / _GROWTH)
    with _sample(plan, 0, layout, host) as sample:
        warm_up(sample, host)
    trials: list[Trial] = []
    while True:
        with _sample(plan, share, layout, host) as sample:
            log.warning("Trying %s of audio.", duration(amount_of(sample)))
            trials.append(run_trial(sample, host))
        if share == most or trials[-1].work - trials[0].work > _TELLING_SECONDS:
            return trials
        share = share * _GROWTH if 2 * share * _GROWTH < most else most


@contextmanager
def _sample(plan: Plan, share: float, layout: Layout, host: Host) -> Iterator[Plan]:
    yield sample_of(plan, share, layout, host.cores)
    shutil.rmtree(layout.root)


def _bottleneck(trial: Trial, rules: list[str], scale: float) -> Json:
    timed = trial.report["time"]["rules"] | {"report": {"activities": {"other": 0}}}
    seconds = {
        (rule, activity): own * (1 if activity == "start" else scale)
        for rule in rules
        for activity, own in timed[rule]["activities"].items()
    }
    return explained(*max(seconds, key=seconds.__getitem__))
