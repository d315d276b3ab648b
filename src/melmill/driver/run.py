"""The object that the Snakefile asks for every path, input and resource."""

import atexit
import logging
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from snakemake.exceptions import WorkflowError
from snakemake.io import ancient

from melmill import bundled, dependencies
from melmill.config import load_settings
from melmill.driver import preflight, resources
from melmill.driver.executor import Executor, cancel_scheduler_timers, cluster_has_gpus
from melmill.driver.gpus import local_gpu_jobs
from melmill.driver.progress import Progress
from melmill.driver.workers import Workers
from melmill.errors import ConfigError, MelmillError
from melmill.layout import SHARD_RULES, Layout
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

    _of_workflows: ClassVar[list["Run"]] = []

    @classmethod
    def of(cls, config: Mapping[str, Any], workflow: Any) -> "Run":
        """Each `use rule` reads a module's Snakefile anew, and all of them must share one run."""
        with _shown_plainly():
            settings = load_settings(config)
            Executor(workflow).refuse_prefix(settings.output)
        for run in cls._of_workflows:
            if run._executor.workflow is workflow and run.settings == settings:
                return run
        cls._of_workflows.append(run := cls(config, workflow))
        atexit.register(run.end)  # Snakemake calls no `onsuccess` of a module
        return run

    def __init__(self, config: Mapping[str, Any], workflow: Any) -> None:
        self._executor, self._ending = Executor(workflow), ExitStack()
        self._begun = self._executor.in_job
        self._workers, self._worker_flags = Workers(self._executor), list[str]()
        self._ending.callback(self._workers.dismiss)
        _log_to_terminal()
        with _shown_plainly():
            self.settings = load_settings(config)
            self.layout = Layout(Path(self.settings.output))
            self._previous = Plan.load(self.layout) if self.layout.plan.exists() else None
            if self._executor.in_job and self._previous:
                self.plan = self._previous
                return
            if self.settings.corpus and self.settings.device != "cpu" and not self._previous:
                self._workers.start_early()
            inventory = self._previous.inventory if self._previous else None
            self._stock = Stocktaking(self.settings, self.layout, inventory, self._executor.cores)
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
        python = "python" if self._executor.uses_conda else sys.executable
        computes = Path(output.receipt).parent.name in SHARD_RULES.values()
        return [python, "-P", str(bundled.JOB_MAIN), output.receipt, *self._worker_flags * computes]

    def gpus(self, wildcards: object) -> int:
        return min(1, self._local_gpu_jobs) if self._executor.is_local else self._cluster_gpus

    def threads(self, rule: str) -> Callable[[Any], int]:
        def count(wildcards: Any) -> int:
            if not self._executor.is_local:
                asked = resources.cluster_threads(self.plan, wildcards.shard)
                return self._executor.allocated_cores or asked
            seconds = self.plan.shard(wildcards.shard).group.seconds
            share = seconds / self._seconds_left[rule] if self._seconds_left[rule] else 1
            gpu_jobs = 0 if rule == "validate" else self._local_gpu_jobs
            return resources.threads(self._executor.limit("_cores") or 1, share, gpu_jobs)

        return count

    def local_threads(self, wildcards: object) -> int:
        """For rules that stay on this host, and spread their shards over processes."""
        return max(1, min(self._executor.cores // 2, len(self.plan.shards), 8))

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
            self._executor.refuse_unreachable_python()
            self._describe()
            gpus = self.gpus(None)
            if self._executor.executes:
                self._take_over(gpus)
        self._begun = True

    def _take_over(self, gpus: int) -> None:
        self._ending.callback(os.close, claim(self.layout.lock("run"), self.layout.root))
        preflight.remove_leftovers(self.plan)
        # After an interrupt, a worker takes longer to die than its job's command.
        self._ending.callback(preflight.remove_leftovers, self.plan, patience_seconds=3)
        preflight.check_disk(self.plan)
        if self._executor.is_local and gpus:
            self._executor.workflow.register_resource("gpu", self._local_gpu_jobs)
        if self._executor.is_local:
            self._worker_flags = self._workers.flags()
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
        self._ending.callback(cancel_scheduler_timers)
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

    @cached_property
    def _cluster_gpus(self) -> int:
        device = self.plan.settings.device
        if device == "cpu" or self._executor.limit("gpu") == 0:
            return local_gpu_jobs(device, 0)  # none, or a refusal of device: cuda
        if device == "auto" and not self._executor.in_job and not cluster_has_gpus():
            log.warning("SLURM lists no GPU on this cluster, so its CPUs do the work.")
            return 0
        return 1

    @cached_property
    def _local_gpu_jobs(self) -> int:
        return local_gpu_jobs(self.settings.device, self._executor.limit("gpu"))

    @cached_property
    def _seconds_left(self) -> dict[str, float]:
        left = dict.fromkeys(("extract", "normalize", "validate"), 0.0)
        for rule, name in self.plan.jobs():
            if rule in left and not self.plan.is_done(rule, name):
                left[rule] += self.plan.shard(name).group.seconds
        return left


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
