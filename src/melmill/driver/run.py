"""The object that the Snakefile asks for every path, input and resource."""

import logging
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError
from snakemake.io import ancient

from melmill import bundled
from melmill.config import load_settings
from melmill.driver import dependencies, preflight, resources
from melmill.driver.progress import Progress
from melmill.errors import ConfigError, MelmillError
from melmill.layout import Layout
from melmill.locks import claim
from melmill.plan import Plan
from melmill.planning.inventory import Stocktaking, check_speakers
from melmill.planning.naming import make_plan

SHARD = "{shard}"

log = logging.getLogger(__name__)


class Run:
    """Plans while the Snakefile is read, so that a dry run knows every job.

    The output is first touched when Snakemake, about to execute, asks for a job's inputs.
    """

    def __init__(self, config: Mapping[str, Any], workflow: Any) -> None:
        self._workflow, self._begun = workflow, False
        self._ending = ExitStack()
        _log_to_terminal()
        with _shown_plainly():
            self.settings = load_settings(config)
            self.layout = Layout(Path(self.settings.output))
            if not workflow.is_main_process:  # a cluster job reads the Snakefile again
                self.plan, self._begun = Plan.load(self.layout), True
                return
            self._previous = Plan.load(self.layout) if self.layout.plan.exists() else None
            inventory = self._previous.inventory if self._previous else None
            workers = min(len(os.sched_getaffinity(0)), self._limit("_cores") or 1)
            self._stock = Stocktaking(self.settings, self.layout, inventory, workers)
            check_speakers(self.settings, self._stock.inventory)
            self.plan = make_plan(self.settings, self.layout, self._stock.inventory, self._previous)

    def everything(self, wildcards: object) -> list[str]:
        self._begin()
        return [str(path) for job in self.plan.jobs() for path in self.plan.files(*job)]

    def nothing_but_the_plan(self, wildcards: object) -> list[str]:
        self._begin()
        return []

    def has(self, rule: str) -> bool:
        return rule in self.plan.receipts

    def inputs(self, rule: str) -> Callable[[Any], list[str]]:
        def paths(wildcards: Any) -> list[str]:
            self._begin()
            found = dependencies.inputs(self.plan, rule, wildcards.get("shard", ""))
            return [ancient(str(path)) for path in found]  # names say it all; times say nothing

        return paths

    def outputs(self, rule: str) -> list[str]:
        return [str(path) for path in self.plan.outputs(rule, SHARD)]

    def receipt(self, rule: str) -> str:
        return str(self.layout.receipt(rule, self.plan.receipts.get(rule, SHARD)))

    def log(self, rule: str) -> str:
        return str(self.layout.log(rule, "all" if self.has(rule) else SHARD))

    def command(self, wildcards: object, output: Any) -> list[str]:
        """As a function of `output`, it is none of the parameters whose change reruns a job."""
        methods = {method.name for method in self._workflow.deployment_settings.deployment_method}
        python = "python" if "CONDA" in methods else sys.executable
        return [python, "-P", str(bundled.PACKAGE / "job_main.py"), output.receipt]

    def gpus(self, wildcards: object) -> int:
        if self._is_local:
            return min(1, self._local_gpu_jobs)
        return int(self.plan.settings.device != "cpu" and self._limit("gpu") != 0)

    def threads(self, rule: str) -> Callable[[Any], int]:
        def count(wildcards: Any) -> int:
            if not self._workflow.is_main_process:
                return self._limit("_cores") or 1
            if not self._is_local:
                return resources.threads(None, 0, 0)
            seconds = self.plan.shard(wildcards.shard).group.seconds
            share = seconds / self._seconds_left[rule] if self._seconds_left[rule] else 1
            gpu_jobs = 0 if rule == "validate" else self._local_gpu_jobs
            return resources.threads(self._limit("_cores") or 1, share, gpu_jobs)

        return count

    def local_threads(self, wildcards: object) -> int:
        """For rules that stay on this host, and spread their shards over processes."""
        cores = self._limit("_cores") if self._is_local else len(os.sched_getaffinity(0))
        return max(1, min((cores or 1) // 2, len(self.plan.shards), 8))

    def memory_mb(self, rule: str) -> Callable[[Any, int], int]:
        return lambda wildcards, attempt: resources.memory_mb(
            self.plan, rule, wildcards.shard, attempt
        )

    def minutes(self, wildcards: Any, attempt: int) -> int:
        return resources.minutes(self.plan, wildcards.shard, attempt)

    def end(self) -> None:
        """Tidy up and let go of the output. A run that is killed loses nothing by missing this."""
        self._ending.close()

    def _begin(self) -> None:
        if self._begun:
            return
        with _shown_plainly():
            if not self.settings.corpus:
                raise ConfigError(
                    "No corpus is set. Add --config corpus=PATH, or --configfile with one."
                )
            self._describe()
            gpus = self.gpus(None)
            if self._workflow.executor_plugin is not None and not self._workflow.dryrun:
                self._take_over(gpus)
        self._begun = True

    def _take_over(self, gpus: int) -> None:
        self._ending.callback(os.close, claim(self.layout.lock("run"), self.layout.root))
        preflight.remove_leftovers(self.plan)
        self._ending.callback(preflight.remove_leftovers, self.plan)
        preflight.check_disk(self.plan)
        if self._is_local and gpus:
            self._workflow.register_resource("gpu", self._local_gpu_jobs)
        self._stock.save()
        if self._previous:
            preflight.withdraw_outdated(self.plan, self._previous)
        if not gpus:  # cluster jobs learn of gpu=0 only from the plan
            self.plan = replace(self.plan, settings=replace(self.settings, device="cpu"))
        self.plan.save()
        if self.settings.needs_speaker_stats and not self.layout.speakers_ready.exists():
            self.layout.speakers_ready.parent.mkdir(exist_ok=True)
            self.layout.speakers_ready.touch()
        preflight.correct_future_times(self.plan)
        progress = Progress(self.plan)
        progress.follow()
        self._ending.callback(progress.stop)

    def _describe(self) -> None:
        for split in self.settings.corpus:
            groups = [shard.group for shard in self.plan.shards_of(split)]
            utterances, seconds = sum(g.utterances for g in groups), sum(g.seconds for g in groups)
            sizes = f"{utterances:,} utterances, {seconds / 3600:,.2f} hours, {len(groups)} shards"
            log.warning("%s: %s", split, sizes)
        if self._previous and self._previous.settings.shard_hours != self.settings.shard_hours:
            log.warning("The new shard_hours holds for new shards. Existing ones stay as they are.")

    @property
    def _is_local(self) -> bool:
        """A dry run hides its executor, but one for a cluster has had to set --jobs."""
        if not self._workflow.is_main_process:
            return False
        if self._workflow.dryrun:
            return self._workflow.resource_settings.nodes is None
        return self._workflow.local_exec

    @cached_property
    def _local_gpu_jobs(self) -> int:
        return preflight.local_gpu_jobs(self.settings.device, self._limit("gpu"))

    @cached_property
    def _seconds_left(self) -> dict[str, float]:
        left = dict.fromkeys(("extract", "normalize", "validate"), 0.0)
        for rule, name in self.plan.jobs():
            if rule in left and not self.plan.is_done(rule, name):
                left[rule] += self.plan.shard(name).group.seconds
        return left

    def _limit(self, resource: str) -> int | None:
        limit = self._workflow.global_resources.get(resource)
        return None if limit is None else limit.value


@contextmanager
def _shown_plainly() -> Iterator[None]:
    try:
        yield
    except (MelmillError, OSError) as error:
        raise WorkflowError(str(error)) from None


def _log_to_terminal() -> None:
    logger = logging.getLogger("melmill")
    if not logger.handlers:
        logger.addHandler(handler := logging.StreamHandler(sys.stderr))
        handler.setFormatter(logging.Formatter("melmill: %(message)s"))
        logger.propagate = False
