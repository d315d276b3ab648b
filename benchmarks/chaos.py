"""Kills the workflow at random, and checks that it always resumes to the same bytes.

python -m benchmarks.chaos --kills 50 --seed 0
"""

import argparse
import os
import random
import shutil
import signal
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from melmill.bundled import JOB_MAIN
from melmill.workflow.forks.server import FLAG
from tests.harness import ROOT, Output, snakemake, snakemake_command

CONFIG = {
    "corpus": {split: ROOT / "demo" / "audio" / split for split in ("train", "dev")},
    "features": {"preset": "kaldi"},  # which dithers
}
VICTIMS = ("job", "snakemake", "both")
STAGES = ("start", "extract", "stats", "normalize", "publish", "validate", "report", "verdict")


def jobs(run: psutil.Process) -> dict[psutil.Process, str]:
    """The jobs' processes with their rules and, if there are any, the server and its forks."""
    found, forks = {}, {}
    for process in psutil.process_iter():
        with suppress(psutil.Error, ProcessLookupError):
            words = process.cmdline()
            if str(JOB_MAIN) in words and os.getpgid(process.pid) == run.pid:
                if (first := words[words.index(str(JOB_MAIN)) + 1]) == FLAG:
                    forks[process] = "a fork"
                else:
                    found[process] = Path(first).parent.name
    return found and found | forks


def disturb(folder: Path, config: dict, stage: str, victim: str, rng: random.Random) -> str | None:
    """Kill during `stage`, or the first moment after. Returns what was hit, None if it finished."""
    command = snakemake_command(folder, config)
    run = psutil.Popen(command, cwd=folder, stderr=subprocess.PIPE, start_new_session=True)
    delay = rng.uniform(0, 3 if stage in ("start", "extract") else 0.3)
    later, due = STAGES[STAGES.index(stage) :], None
    while run.poll() is None:
        running = jobs(run)
        reached = stage == "start" or any(rule.startswith(later) for rule in running.values())
        due = due or (time.monotonic() + delay if reached else None)
        if due and time.monotonic() >= due and (running or victim != "job"):
            with suppress(psutil.Error, ProcessLookupError):
                hit = rng.choice(list(running) or [None])
                if victim == "both":
                    os.killpg(run.pid, signal.SIGKILL)
                else:
                    (run if victim == "snakemake" else hit).kill()
                run.wait()
                return running.get(hit, "between jobs")
        time.sleep(0.01)
    if run.returncode:
        raise SystemExit(f"An undisturbed run failed:\n{run.stderr.read().decode()[-3000:]}")
    return None


def finished_shards(output: Output) -> dict[Path, str]:
    receipts = (output.root / "state" / "receipts").glob("*/*.json")
    found = {}
    for path in receipts:
        with suppress(FileNotFoundError):
            if path.parent.name in ("extract", "normalize") and not path.stem.endswith("shards"):
                found[path] = path.read_text()
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--shard-hours", type=float, default=0.004)
    arguments = parser.parse_args()
    config = CONFIG | {"shard_hours": arguments.shard_hours}
    rng, hits, victims, outputs, redone = random.Random(arguments.seed), Counter(), Counter(), 0, 0

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        output = snakemake(folder, config)
        expected = output.digests()
        while hits.total() < arguments.kills:
            shutil.rmtree(output.root)
            before = {}
            for stage in STAGES[: arguments.kills - hits.total()]:
                victim = rng.choice(VICTIMS)
                hit = disturb(folder, config, stage, victim, rng)
                if hit is None:
                    break
                hits[hit] += 1
                victims[victim] += 1
                before = finished_shards(output) | before
                if rng.random() < 0.3:
                    shutil.rmtree(folder / ".snakemake", ignore_errors=True)
                if rng.random() < 0.3:
                    for path in output.root.rglob("*"):
                        with suppress(FileNotFoundError):
                            os.utime(path, (time.time() + rng.uniform(-1e6, 1e6),) * 2)
            if snakemake(folder, config).digests() != expected:
                raise SystemExit(f"Output {outputs} differs from the undisturbed one.")
            if leftovers := list(output.root.rglob("*.melmill-*")):
                raise SystemExit(f"Temporary files remain: {leftovers}")
            outputs += 1
            redone += len(before.items() - finished_shards(output).items())
            counts = f"{outputs} outputs identical, {redone} finished shards redone"
            print(f"{hits.total()} kills, {counts}", flush=True)
    print(f"Victims: {dict(victims)}\nDuring: {dict(hits)}")


if __name__ == "__main__":
    main()
