"""Time and memory of planning, of a rerun with nothing to do, and of publishing and the report.

python -m benchmarks.scale --utterances 500000 5000000

Nothing is extracted: one real shard's index is stretched to stand for each of the planned ones,
over sparse files. The audio files exist, as hard links, since a rerun looks at every one.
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
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

from melmill.base.files import write_json
from melmill.config.settings import NORMALIZED, RAW
from melmill.store.index import Index, read_arrays
from melmill.store.layout import SHARD_RULES, Layout
from melmill.store.plan import Plan

SECONDS = 10.8  # 5 million make 15,000 hours
LINKS_PER_FILE = 10_000
AUDIO = Path(__file__).parents[1] / "demo" / "audio" / "train" / "austen-0870.flac"
TEXT = "AND MISTER JOHN DASHWOOD HAD THEN LEISURE TO CONSIDER HOW MUCH THERE MIGHT BE TO DO"

# `melmill run`, without the refusal of a disk that has no room for features that are never made.
RUN = """
import sys, snakemake.cli, melmill.cli.run, melmill.workflow.driver.preflight
melmill.workflow.driver.preflight.check_disk = melmill.workflow.driver.preflight.bytes_needed
snakemake.cli.main(melmill.cli.run.snakemake_flags(sys.argv[1:]))
"""


def write_corpus(folder: Path, utterances: int) -> Path:
    """Lhotse cuts, the wordiest of the formats."""
    with gzip.open(folder / "cuts.jsonl.gz", "wt", compresslevel=1) as manifest:
        for number in range(utterances):
            name, directory = f"u{number:08d}", f"{folder}/audio/{number // LINKS_PER_FILE}"
            if number % LINKS_PER_FILE == 0:
                Path(directory).mkdir(parents=True)
                original = shutil.copy(AUDIO, directory)
            os.link(original, path := f"{directory}/{name}.flac")
            span = {"id": name, "start": 0, "duration": SECONDS, "channel": 0}
            said = {
                "recording_id": name,
                "text": f"{TEXT} {number}",
                "speaker": f"s{number // 500}",
            }
            recording = {
                "id": name,
                "sources": [{"type": "file", "channels": [0], "source": path}],
                "sampling_rate": 16000,
                "num_samples": round(SECONDS * 16000),
                "duration": SECONDS,
                "channel_ids": [0],
            }
            cut = span | {"supervisions": [span | said], "recording": recording, "type": "MonoCut"}
            manifest.write(json.dumps(cut) + "\n")
    return folder / "cuts.jsonl.gz"


def pretend_extracted(plan: Plan, model: Plan) -> None:
    """Gives every shard the files of the model's one utterance, repeated."""
    (original,), rng = model.shards, np.random.default_rng(0)
    for shard in plan.shards:
        rows = shard.group.utterances
        for copy, rule in SHARD_RULES.items():
            source, name = model.layout.index(copy, original.name(copy)), shard.name(copy)
            index = Index.load(source)
            index = replace(
                index, placement=index.placement.repeat(rows), audio=index.audio.repeat(rows)
            )
            moments = None
            if copy == RAW:
                index.audio["levels"]["hash"] = rng.integers(2**63, size=rows)
                moments = read_arrays(source, "utterance_moments")[0].repeat(rows, axis=0)
            index.save(plan.layout.index(copy, name), moments)
            shutil.copy(
                model.layout.shard(copy, original.name(copy)), plan.layout.shard(copy, name)
            )
            receipt = model.layout.receipt(rule, original.name(copy))
            write_json(plan.layout.receipt(rule, name), json.loads(receipt.read_text()))
        receipt = model.layout.receipt("validate", original.validation)
        write_json(
            plan.layout.receipt("validate", shard.validation), json.loads(receipt.read_text())
        )


def measure(folder: Path, *arguments: str) -> tuple[float, float, str]:
    """Seconds, the peak of all the processes' memory in GB, and what Snakemake said."""
    command = [sys.executable, "-c", RUN, *arguments]
    with tempfile.TemporaryFile("w+") as said:
        start, peak = time.perf_counter(), 0
        run = psutil.Popen(command, cwd=folder, stdout=said, stderr=said)
        while run.poll() is None:
            try:
                family = [run, *run.children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in family))
            except psutil.Error:
                continue
            time.sleep(0.25)
        seconds = time.perf_counter() - start
        said.seek(0)
        if run.returncode:
            raise subprocess.SubprocessError(said.read()[-3000:])
        return seconds, peak / 1e9, said.read()


def benchmark(folder: Path, utterances: int, cores: int, model: Plan) -> None:
    def report(what: str, seconds: float, gigabytes: float) -> None:
        print(f"{utterances:>10,}  {what:20} {seconds:7.1f} s {gigabytes:6.2f} GB", flush=True)

    flags = "--cores", str(cores), "--config", f"corpus={write_corpus(folder, utterances)}"
    report("plan", *measure(folder, "plan", *flags)[:2])
    plan = Plan.load(Layout(folder / "results"))
    pretend_extracted(plan, model)
    measure(folder, "--until", "stats", *flags)  # or Snakemake would normalize again after it
    measure(folder, *flags)
    for rule in (f"publish_{RAW}", f"publish_{NORMALIZED}", "report"):
        receipt = json.loads(plan.receipt(rule).read_text())
        report(rule, receipt["seconds"], receipt["peak_memory_mb"] / 1000)
    print(f"{'':12}index.html {plan.layout.report('index.html').stat().st_size / 1e6:.1f} MB")
    for what in ("rerun", "second rerun"):  # which finds the files' metadata freshly cached
        seconds, gigabytes, said = measure(folder, *flags)
        if "Nothing to be done" not in said:
            raise SystemExit(f"The rerun had work to do:\n{said}")
        report(what, seconds, gigabytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--utterances", type=int, nargs="+", default=[500_000, 5_000_000])
    parser.add_argument("--cores", type=int, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        small = Path(name)
        measure(small, "--cores", "1", "--config", f"corpus={write_corpus(small, 1)}")
        model = Plan.load(Layout(small / "results"))
        for utterances in arguments.utterances:
            with tempfile.TemporaryDirectory() as folder:
                benchmark(Path(folder), utterances, arguments.cores, model)


if __name__ == "__main__":
    main()
