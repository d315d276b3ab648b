"""Time and memory of planning, of one copy's manifests, of the report, and of an idle rerun.

python -m benchmarks.scale --utterances 5000000 --cores 2 16 [--beside ANOTHER_CHECKOUT]

Nothing is extracted: one real shard's index is stretched to stand for each of the planned ones.
The audio files exist, as hard links, since planning looks at every one. Planning and the rerun are
whole commands; the other two are jobs, with the threads that their rules give them.
"""

import argparse
import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.ours import environment_of
from melmill.audio.fingerprint import signature
from melmill.base import map_in_processes, read_json, write_bytes
from melmill.config import NORMALIZED, RAW
from melmill.store import Index, Layout, Plan, Shard
from melmill.store.index import read_arrays
from melmill.store.layout import SHARD_RULES
from melmill.store.listing import read_paths
from melmill.store.seen import load_seen, save_seen

HERE = Path(__file__).resolve().parents[1]
ALL_CORES = sorted(os.sched_getaffinity(0))
SECONDS = 10.8  # 5 million make 15,000 hours
LINKS_PER_FILE = 10_000
AUDIO = HERE / "demo" / "audio" / "train" / "austen-0870.flac"
TEXT = "AND MISTER JOHN DASHWOOD HAD THEN LEISURE TO CONSIDER HOW MUCH THERE MIGHT BE TO DO"
JOBS = f"publish_{RAW}", "report"

# Snakemake on some cores, and on a disk with room for the features that are never made.
RUN = """
import os, shutil, sys
os.sched_setaffinity(0, map(int, sys.argv[1].split(",")))
usage = shutil.disk_usage
shutil.disk_usage = lambda path: usage(path)._replace(free=2**60)
import snakemake.cli
snakemake.cli.main(sys.argv[2:])
"""


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    """The peak of all the command's processes together."""


def write_corpus(folder: Path, utterances: int) -> Path:
    """Lhotse cuts, the wordiest of the formats."""
    firsts = range(0, utterances, LINKS_PER_FILE)
    with (folder / "cuts.jsonl.gz").open("wb") as manifest:
        part = partial(_write_part, folder, utterances)
        manifest.writelines(map_in_processes(part, firsts, len(ALL_CORES)))
    return folder / "cuts.jsonl.gz"


def _write_part(folder: Path, utterances: int, first: int) -> bytes:
    (directory := folder / "audio" / str(first // LINKS_PER_FILE)).mkdir(parents=True)
    span = {"id": "%(id)s", "start": 0, "duration": SECONDS, "channel": 0}
    said = {"recording_id": "%(id)s", "text": f"{TEXT} %(number)d", "speaker": "s%(speaker)d"}
    recording = {
        "id": "%(id)s",
        "sources": [{"type": "file", "channels": [0], "source": "%(path)s"}],
        "sampling_rate": 16000,
        "num_samples": round(SECONDS * 16000),
        "duration": SECONDS,
        "channel_ids": [0],
    }
    cut = span | {"supervisions": [span | said], "recording": recording, "type": "MonoCut"}
    line, original, lines = json.dumps(cut) + "\n", shutil.copy(AUDIO, directory), []
    for number in range(first, min(first + LINKS_PER_FILE, utterances)):
        name = f"u{number:08d}"
        os.link(original, path := f"{directory}/{name}.flac")
        lines.append(line % {"id": name, "number": number, "speaker": number // 500, "path": path})
    return gzip.compress("".join(lines).encode(), 1)


def pretend_extracted(plan: Plan, model: Plan) -> None:
    """Gives every shard the files of the model's one utterance, repeated."""
    _copy(model.layout.stats(model.stats), plan.layout.stats(plan.stats))
    _copy(model.layout.receipt("stats", model.stats), plan.layout.receipt("stats", plan.stats))
    list(map_in_processes(partial(_pretend, plan, model), plan.shards, len(ALL_CORES)))


def _pretend(plan: Plan, model: Plan, shard: Shard) -> None:
    (original,), rows = model.shards, shard.group.utterances
    ours, theirs = plan.layout, model.layout
    for copy, rule in SHARD_RULES.items():
        name, source = shard.name(copy), original.name(copy)
        index, moments = Index.load(theirs.index(copy, source)), None
        placement, audio = index.placement.repeat(rows), index.audio.repeat(rows)
        if copy == RAW:
            generator = np.random.default_rng(int(shard.group.spans, 16))
            audio["levels"]["hash"] = generator.integers(2**63, size=rows)
            moments = read_arrays(theirs.index(RAW, source), "utterance_moments")[0].repeat(rows, 0)
        replace(index, placement=placement, audio=audio).save(ours.index(copy, name), moments)
        _copy(theirs.shard(copy, source), ours.shard(copy, name))
        _copy(theirs.receipt(rule, source), ours.receipt(rule, name))
    validated = theirs.receipt("validate", original.validation)
    _copy(validated, ours.receipt("validate", shard.validation))
    seen = load_seen(theirs, original.raw, original.group.audio).repeat(rows)
    files = read_paths(ours.listing(shard.group.listing, "paths"))
    seen["signature"] = np.fromiter(map(signature, files), np.uint64)
    save_seen(ours, shard.raw, seen)


def _copy(source: Path, target: Path) -> None:
    write_bytes(target, source.read_bytes())


def run(checkout: Path, corpus: Path, output: Path, cores: int, *targets: str) -> tuple[Cost, str]:
    """Also returns what Snakemake said."""
    command = [sys.executable, "-c", RUN, ",".join(map(str, ALL_CORES[:cores])), *targets]
    command += ["--snakefile", str(checkout / "Snakefile"), "--cores", str(cores)]
    command += ["--config", f"corpus={corpus}", f"output={output}", "device=cpu"]
    environment = environment_of(checkout)
    os.sync()  # what was written before must not compete
    with tempfile.TemporaryFile("w+") as said:
        start, peak = time.perf_counter(), 0
        main = psutil.Popen(command, cwd=corpus.parent, env=environment, stdout=said, stderr=said)
        while True:
            try:
                status = main.wait(0.25)
                break
            except psutil.TimeoutExpired:
                peak = max(peak, _memory(main))
        cost = Cost(time.perf_counter() - start, peak / 1e9)
        said.seek(0)
        if status:
            raise subprocess.SubprocessError(said.read()[-3000:])
        return cost, said.read()


def _memory(main: psutil.Process) -> int:
    try:
        return sum(process.memory_info().rss for process in [main, *main.children(recursive=True)])
    except psutil.Error:  # one has just ended
        return 0


class Trial:
    """One checkout's output. Each of the steps gives its costs by name."""

    def __init__(self, checkout: Path, corpus: Path) -> None:
        self.checkout, folder = checkout, Path(tempfile.mkdtemp(dir=corpus.parent))
        self._model, self._output = folder / "model", folder / "results"
        self._snakemake = partial(run, checkout, corpus, self._output)
        run(checkout, write_corpus(folder, 1), self._model, 1)

    def plan(self, cores: int) -> dict[str, Cost]:
        shutil.rmtree(self._output, ignore_errors=True)
        return {"plan": self._snakemake(cores, "plan")[0]}

    def skip_to_the_jobs(self) -> None:
        self._plan = Plan.load(Layout(self._output))
        pretend_extracted(self._plan, Plan.load(Layout(self._model)))
        self._snakemake(len(ALL_CORES), f"publish_{NORMALIZED}", "publish_stats")

    def jobs(self, cores: int) -> dict[str, Cost]:
        receipt = self._plan.receipt
        for rule in (*JOBS, "verdict"):
            receipt(rule).unlink(missing_ok=True)
        both, _ = self._snakemake(cores)
        rerun, said = self._snakemake(cores)
        if "Nothing to be done" not in said:
            raise SystemExit(f"The rerun had work to do:\n{said}")
        costs = {rule: both._replace(seconds=read_json(receipt(rule))["seconds"]) for rule in JOBS}
        return costs | {"rerun": rerun}


def measure(trials: list[Trial], counts: list[int]) -> dict[tuple[Path, int], dict[str, list]]:
    """A host's speed drifts, so the first takes each step both before and after the others."""
    costs = defaultdict(lambda: defaultdict(list))

    def in_turns(step: Callable[[Trial, int], dict[str, Cost]]) -> None:
        for cores, trial in product(counts, [*trials, trials[0]] if trials[1:] else trials):
            for name, cost in step(trial, cores).items():
                costs[trial.checkout, cores][name].append(cost)

    in_turns(Trial.plan)
    for trial in trials:
        trial.skip_to_the_jobs()
    in_turns(Trial.jobs)
    return costs


def benchmark(utterances: int, counts: list[int], checkouts: list[Path]) -> None:
    totals = {}
    with tempfile.TemporaryDirectory() as name:
        corpus = write_corpus(Path(name), utterances)
        trials = [Trial(checkout, corpus) for checkout in checkouts]
        for (checkout, cores), steps in measure(trials, counts).items():
            serial = [steps[step] for step in ("plan", *JOBS)]
            total = sum(mean(cost.seconds for cost in costs) for costs in serial)
            peak = max(cost.gigabytes for costs in serial for cost in costs)
            totals[checkout, cores], steps["all but the rerun"] = total, [Cost(total, peak)]
            print(f"{utterances:,} utterances on {cores} core(s), {checkout}")
            for step, costs in steps.items():
                turns = (f"{seconds:7.1f} s {gigabytes:6.2f} GB" for seconds, gigabytes in costs)
                print(f"  {step:20}", *turns, flush=True)
        with ThreadPoolExecutor(len(ALL_CORES)) as pool:
            pool.map(shutil.rmtree, (corpus.parent / "audio").iterdir())
    for (checkout, cores), total in totals.items():
        if checkout != HERE:
            share = totals[HERE, cores] / total
            print(f"On {cores} core(s): {share:.0%} of the time of {checkout}")
        elif cores != counts[0]:
            speed = totals[HERE, counts[0]] / total
            print(f"On {cores} core(s): {speed:.1f}x the speed on {counts[0]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--utterances", type=int, nargs="+", default=[500_000, 5_000_000])
    parser.add_argument("--cores", type=int, nargs="+", default=[2])
    parser.add_argument("--beside", type=Path, nargs="*", default=[], help="other checkouts")
    arguments = parser.parse_args()
    if max(arguments.cores) > len(ALL_CORES):
        parser.error(f"this machine has only {len(ALL_CORES)} cores")
    for utterances in arguments.utterances:
        benchmark(utterances, arguments.cores, [HERE, *map(Path.resolve, arguments.beside)])


if __name__ == "__main__":
    main()
