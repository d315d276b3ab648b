"""The object that the Snakefile asks for its shards, paths and resources."""

import atexit
import logging
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import cached_property
from itertools import starmap
from pathlib import Path
from typing import Any, ClassVar

from snakemake.io import ancient

from melmill import bundled
from melmill.config import Settings
from melmill.config.load import load_settings
from melmill.store import Group, Layout, Plan
from melmill.store.exports import chosen_exports
from melmill.workflow import bundles
from melmill.workflow.driver import disk, head_start, preflight, resources
from melmill.workflow.driver.account import tell_of_corpus
from melmill.workflow.driver.config_text import as_typed
from melmill.workflow.driver.executor import Executor, cluster_has_gpus
from melmill.workflow.driver.gpus import local_gpu_jobs
from melmill.workflow.driver.progress import Progress
from melmill.workflow.driver.schedule import Schedule
from melmill.workflow.driver.snakemake_private import (
    around_planning,
    cancel_scheduler_timers,
    count_time_from,
)
from melmill.workflow.driver.terminal import Terminal, shown_plainly
from melmill.workflow.messages import log_to_terminal
from melmill.workflow.planning.planner import Planner

SHARD = "{shard}"

log = logging.getLogger(__name__)


class Run:
    """Plans while the Snakefile is read, so that a dry run knows every job.

    The output is first touched when Snakemake is about to execute.
    """

    _of_workflows: ClassVar[list["Run"]] = []

    @classmethod
    @shown_plainly()
    def of(cls, config: Mapping[str, Any], workflow: Any) -> "Run":
        """Each `use rule` reads a module's Snakefile anew, and all of them must share one run."""
        log_to_terminal()
        executor = Executor(workflow)
        earlier = [run for run in cls._of_workflows if run._executor.workflow is workflow]
        terminal = earlier[0]._terminal if earlier else Terminal(executor)
        typed = as_typed(config, workflow.configfiles, workflow.config_settings)
        if ahead := head_start.take(typed):
            count_time_from(workflow, ahead.began)
        settings = ahead.settings if ahead else load_settings(typed)
        executor.refuse_prefix(settings.output)
        for run in earlier:
            if run.settings == settings:
                return run
        cls._of_workflows.append(run := cls(settings, executor, terminal, ahead and ahead.planner))
        atexit.register(run.end)  # Snakemake calls no `onsuccess` of a module
        return run

    def __init__(
        self, settings: Settings, executor: Executor, terminal: Terminal, planner: Planner | None
    ) -> None:
        self.settings, self.layout = settings, Layout(Path(settings.output))
        self._executor, self._terminal, self._ending = executor, terminal, ExitStack()
        self.exports = chosen_exports(settings)
        self._forked = head_start.start_forking(settings.downloads) if executor.may_fork else []
        if executor.in_job and self.layout.plan.exists():
            self.plan = Plan.load(self.layout)
            return
        has_gpus = executor.limit("gpu") != 0 and not executor.limit("_nodes")
        self._planner = planner or head_start.plan(settings, executor.cores, has_gpus)
        self.plan = self._planner.plan
        if not executor.in_job:
            receipts = str(self.layout.receipts)
            around_planning(executor.workflow, receipts, self._prepare, self._take_over)

    def everything(self, wildcards: object) -> list[str]:
        return list(map(str, self._schedule.files(self.plan.jobs())))

    def has(self, rule: str) -> bool:
        return rule in self.plan.receipts

    def feeding(self, rule: str, *sources: Any) -> Callable[[Any], list[str]]:
        """The outputs of those jobs of the rules `sources` that a job of `rule` is made from."""
        names = [Path(source.output.receipt).parent.name for source in sources]

        def paths(wildcards: Any) -> list[str]:
            job = rule, wildcards.get("shard") or self._name(rule)
            found = (path for name in names for path in self._schedule.inputs(*job, name))
            return [ancient(str(path)) for path in found]  # names say it all; times say nothing

        return paths

    def outputs(self, rule: str) -> list[str]:
        return [str(path) for path in self.plan.outputs(rule, self._name(rule))]

    def receipt(self, rule: str) -> str:
        return str(self.layout.receipt(rule, self._name(rule)))

    def log(self, rule: str) -> str:
        return str(self.layout.log(rule, SHARD if self.plan.is_of_a_shard(rule) else "all"))

    def command(self, wildcards: object, output: Any) -> list[str]:
        """As a function of `output`, it is none of the parameters whose change reruns a job."""
        if self._forked and self._executor.is_local:
            return [*self._forked, output.receipt]
        python = "python" if self._executor.uses_conda else sys.executable
        return [python, "-P", str(bundled.JOB_MAIN), output.receipt]

    def gpus(self, wildcards: object) -> int:
        return min(1, self._local_gpu_jobs) if self._executor.is_local else self._cluster_gpus

    def threads(self, rule: str) -> Callable[[Any], int]:
        def count(wildcards: Any) -> int:
            executor, rules = self._executor, self._schedule.rules_to_do
            if not self.plan.is_of_a_shard(rule):
                to_do = rules * executor.is_local
                return resources.cores_of(rule, executor.cores, self.plan, to_do, executor.is_ours)
            shards = self._shards(rule, wildcards)
            if not executor.is_local:
                return executor.allocated_cores or resources.cluster_threads(shards[0])
            cores = resources.cores_of(rule, self._cores, self.plan, rules)
            return max(1, cores // self._schedule.jobs.get(rule, 1))

        return count

    def memory_mb(self, rule: str) -> Callable[[Any, int], int]:
        return lambda wildcards, attempt: resources.memory_mb(
            rule, self._shards(rule, wildcards), attempt
        )

    def minutes(self, rule: str) -> Callable[[Any, int], int]:
        return lambda wildcards, attempt: resources.minutes(self._shards(rule, wildcards), attempt)

    def end(self) -> None:
        """Tidy up and let go of the output. A run that is killed loses nothing by missing this."""
        self._ending.close()

    def _name(self, rule: str) -> str:
        return self.plan.receipts.get(rule, self.plan.stats if rule == "stats" else SHARD)

    def _shards(self, rule: str, wildcards: Any) -> list[Group]:
        return [
            self.plan.shard(name).group for name in self._schedule.members(rule, wildcards.shard)
        ]

    @shown_plainly()
    def _prepare(self) -> set[str]:
        """Returns the receipts of the jobs that are to do."""
        self._executor.refuse_unreachable_python()
        self._describe()
        gpus = self.gpus(None)
        if self._executor.executes:
            self._ending.enter_context(preflight.holding(self.plan))
            if self._executor.is_local and gpus:
                self._executor.workflow.register_resource("gpu", self._local_gpu_jobs)
        if self._executor.has_begun and (needs := disk.needs(self.plan)):
            log.warning("%s", disk.describe(needs, self.layout.root))
        return set(map(str, self._schedule.files(list(self._schedule.to_do))))

    @shown_plainly()
    def _take_over(self, to_make: dict[str, bool]) -> None:
        if not self._executor.executes:
            return
        plan = self.plan
        self._planner.ownership.refuse_to_replace(
            rule for rule in plan.deliverables if str(plan.receipt(rule)) in to_make
        )
        self._planner.commit(on_gpus=bool(self.gpus(None)))
        for receipt in starmap(self.layout.receipt, plan.jobs()):
            if to_make.get(str(receipt)):  # or a kill would leave it standing on a new input
                receipt.unlink(missing_ok=True)
        for (rule, name), names in self._schedule.bundles.items():
            if str(self.layout.receipt(rule, name)) in to_make:
                for member in names:
                    self.layout.receipt(rule, member).unlink(missing_ok=True)
                for path in bundles.save(self.layout, rule, name, names):
                    self._ending.callback(path.unlink, missing_ok=True)
        self._ending.callback(cancel_scheduler_timers)
        self._terminal.followed.append(progress := Progress(plan, self._terminal.has_bars))
        self._ending.enter_context(progress.shown())

    def _describe(self) -> None:
        tell_of_corpus(self.plan)
        previous = self._planner.previous
        if previous and self.settings.shard_hours not in (None, previous.settings.shard_hours):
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
        settings, limit = self.settings, self._executor.limit("gpu")
        return local_gpu_jobs(settings.device, limit, self._cores, settings.downloads)

    @property
    def _cores(self) -> int:
        return self._executor.limit("_cores") or 1

    @cached_property
    def _schedule(self) -> Schedule:
        """Not before the Snakefile has been read, which is when the executor is known."""

        def bundles_of(rule: str) -> int | None:
            if not self._executor.is_local:
                return None
            return resources.local_jobs(rule, self._cores, self._local_gpu_jobs)

        return Schedule(self.plan, bundles_of)
