"""Does one of Snakemake's jobs. Each of its shards takes its own lock, and leaves a receipt."""

import importlib
import logging
import math
import re
import resource
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import chain
from typing import Any

from melmill.audio.containers import parquet
from melmill.base import checksum, map_in_processes, write_json
from melmill.base.allocator import share_freed_memory
from melmill.base.locks import waiting_for
from melmill.config.storage import open_storage
from melmill.errors import MelmillError
from melmill.store import Layout, Plan
from melmill.store.layout import SHARD_RULES
from melmill.store.reserve import reserving
from melmill.workflow.bundles import members
from melmill.workflow.stages.job import Job

_MOST_SHARDS_AT_ONCE = 8  # on threads. Each has a file, a writer and a few batches.
_RESERVED_BYTES = 1 << 31

log = logging.getLogger(__name__)


def run_job(layout: Layout, rule: str, name: str, threads: int, gpu: bool) -> None:
    """`name` may be that of a bundle. A shard that fails does not hold up the others."""
    plan, names = Plan.load(layout), members(layout, rule, name)
    open_storage(plan.settings)
    parquet.decode_on(threads)
    if plan.settings.downloads:
        share_freed_memory()
    if rule in SHARD_RULES.values():
        failures = _on_threads(plan, rule, names, threads, gpu)
    else:
        failures = list(_in_processes(plan, rule, names, threads))
    if errors := [error for error in failures if error]:
        for error in errors[1:]:
            log.error("%s", error)
        raise errors[0]
    if names != [name]:
        write_json(layout.receipt(rule, name), names)


def _in_processes(plan: Plan, rule: str, names: list[str], cores: int) -> Iterator[Any]:
    """A core to each shard, as long as that fills the cores. The rest share them."""
    full = len(names) // cores * cores
    for some in filter(None, (names[:full], names[full:])):
        at_once = min(range(1, cores + 1), key=partial(_duration, len(some), cores))
        attempt = partial(_attempt, _stage(rule), rule, cores // at_once)
        tasks = ((plan.of_shard(name) if len(names) > 1 else plan, name) for name in some)
        yield from map_in_processes(attempt, tasks, at_once)


def _on_threads(plan: Plan, rule: str, names: list[str], threads: int, gpu: bool) -> list[Any]:
    from melmill.workflow.stages.compute import Compute

    companies = plan.companies(rule, names)
    at_once = _evenly(len(companies), min(threads, _MOST_SHARDS_AT_ONCE))
    utterances = sum(plan.shard(name).group.utterances for name in names)
    files = at_once * (1 + plan.settings.normalizes_at_once)
    with (
        closing(Compute(plan, rule, threads, gpu, utterances, files)) as compute,
        ThreadPoolExecutor(at_once) as pool,
    ):
        broken = threading.Event()

        def attempt(name: str) -> MelmillError | None:
            try:
                stage = _stage(rule, compute)
                return (
                    None
                    if broken.is_set()
                    else _attempt(stage, rule, threads / at_once, (plan, name))
                )
            except BaseException:
                broken.set()
                raise

        def in_turn(company: list[str]) -> list[MelmillError | None]:
            later = (plan.layout.listing(plan.shard(name).group.listing) for name in company[1:])
            with reserving(later, _RESERVED_BYTES // at_once):
                return list(map(attempt, company))

        return list(chain.from_iterable(pool.map(in_turn, companies)))


def _evenly(count: int, most: int) -> int:
    """How many to do at once, so that the last round is about as full as the others."""
    return math.ceil(count / math.ceil(count / most))


def _duration(shards: int, cores: int, at_once: int) -> float:
    """In units of one shard on one core, of which a tenth does not spread over processes."""
    return math.ceil(shards / at_once) * (0.1 + 0.9 / (cores // at_once))


def _stage(rule: str, *shared: Any) -> Callable[[Job], None]:
    return partial(
        _call, re.sub(r"(?<=^export)_.*|(?<=^publish)_(raw|normalized)", "", rule), shared
    )


def _call(stage: str, shared: tuple[Any, ...], job: Job) -> None:
    with job.clock("start"):
        module = importlib.import_module(f"melmill.workflow.stages.{stage}")
    module.run(job, *shared)


def _attempt(
    stage: Callable[[Job], None], rule: str, threads: float, task: tuple[Plan, str]
) -> MelmillError | None:
    """Any other error is the machine's or ours, and ends the whole job."""
    try:
        _run(stage, task[0], rule, math.ceil(threads), task[1])
    except MelmillError as error:
        return error
    return None


def _run(stage: Callable[[Job], None], plan: Plan, rule: str, threads: int, name: str) -> None:
    layout, runs_once = plan.layout, rule in plan.receipts
    receipt = layout.receipt(rule, name)
    # A job can outlive its Snakemake. Its successor waits for it here, and may find the work done.
    with waiting_for(layout.lock(rule if runs_once else f"{rule}-{name}")):
        started, plan = time.time(), Plan.load(layout) if runs_once else plan
        if plan.is_done(rule, name):
            return
        if runs_once:
            if plan.receipts.get(rule) != name:
                raise MelmillError(f"A newer run has replaced the job {rule} {name}.")
            for outdated in receipt.parent.glob("*.json"):
                outdated.unlink()
        try:
            stage(job := Job(plan, rule, name, threads))
        finally:
            layout.progress(rule, name).unlink(missing_ok=True)
        write_json(receipt, _receipt(job, started))
        log.info("Done with %s in %.1f s.", name, time.time() - started)


def _receipt(job: Job, started: float) -> dict[str, object]:
    root = job.layout.root
    files = [*job.written, *job.plan.outputs(job.rule, job.name)]
    return {
        **job.notes,
        # A shard's HDF5 file has its checksums in its index.
        "files": {str(f.relative_to(root)): checksum(f) for f in files if f.suffix != ".h5"},
        "started": started,
        "seconds": time.time() - started,
        "activities": job.clock.seconds,
        "threads": job.threads,
        "peak_memory_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }
