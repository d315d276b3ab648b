"""Runs one job: takes its lock, calls its stage, and leaves its receipt."""

import argparse
import importlib
import logging
import re
import resource
import sys
import time
from pathlib import Path

from melmill.base import checksum, write_json
from melmill.base.locks import waiting_for
from melmill.errors import MelmillError
from melmill.store import Layout, Plan
from melmill.workflow.stages.job import Job

log = logging.getLogger(__name__)


def attempt(words: list[str]) -> Plan | None:
    """Does the job of a command line. Returns its plan, or None if it has failed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("receipt", type=Path, help="OUTPUT/state/receipts/RULE/NAME.json")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--gpus", type=int, default=0)
    parser.add_argument("--log", type=Path, required=True)
    arguments = parser.parse_args(words)
    layout, rule, name = Layout.of_receipt(arguments.receipt)
    try:
        _log_to(arguments.log)
        return run_job(layout, rule, name, arguments.threads, arguments.gpus > 0)
    except MelmillError as error:
        log.error("%s", error)
    except OSError as error:
        log.error("The job %s %s failed: %s. Put that right and run again.", rule, name, error)
        log.info("It happened here:", exc_info=True)
    except Exception:
        log.exception("The job %s %s failed.", rule, name)
    return None


def run_job(layout: Layout, rule: str, name: str, threads: int, gpu: bool) -> Plan:
    """Returns the plan that the job went by."""
    receipt = layout.receipt(rule, name)
    runs_once = rule in Plan.load(layout).receipts
    # A job can outlive its Snakemake. Its successor waits for it here, and may find the work done.
    with waiting_for(layout.lock(rule if runs_once else f"{rule}-{name}")):
        started, job = time.time(), Job(Plan.load(layout), rule, name, threads, gpu)
        if receipt.exists() and all(path.exists() for path in job.plan.outputs(rule, name)):
            return job.plan
        if runs_once:
            if job.plan.receipts.get(rule) != name:
                raise MelmillError(f"A newer run has replaced the job {rule} {name}.")
            for outdated in receipt.parent.glob("*.json"):
                outdated.unlink()
        if rule == "extract":
            job.claim_gpu()
        with job.clock("start"):
            stage = importlib.import_module(f"melmill.workflow.stages.{_stage_of(rule)}")
        try:
            stage.run(job)
        finally:
            layout.progress(rule, name).unlink(missing_ok=True)
        write_json(receipt, _receipt(job, started))
        log.info("Done in %.1f s.", time.time() - started)
    return job.plan


def _stage_of(rule: str) -> str:
    return re.sub(r"(?<=^export)_.*|(?<=^publish)_(raw|normalized)", "", rule)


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
        "peak_memory_mb": peak_memory_mb(),
    }


def peak_memory_mb() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def _log_to(path: Path) -> None:
    """Everything goes to the job's log, and warnings and errors to the terminal too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file, terminal = (
        logging.FileHandler(path, "w", errors="replace"),
        logging.StreamHandler(sys.stderr),
    )
    file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    terminal.setFormatter(logging.Formatter("melmill: %(message)s"))
    terminal.setLevel(logging.WARNING)
    logging.basicConfig(handlers=[file, terminal], force=True)
    logging.getLogger("melmill").setLevel(logging.INFO)
