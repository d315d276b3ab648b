"""Two ways to run melmill on a config: `snakemake`, as users do, and `mill`, many times quicker."""

import gzip
import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import h5py
import yaml

from melmill.config.load import load_settings
from melmill.store.layout import Layout
from melmill.store.plan import Plan
from melmill.workflow.driver import preflight
from melmill.workflow.driver.gpus import local_gpu_jobs
from melmill.workflow.planning.planner import Planner
from melmill.workflow.stages.runner import run_job

ROOT = Path(__file__).parents[1]


class Output:
    """What a run left behind."""

    def __init__(self, root, ran=()):
        self.root, self.ran = Path(root), list(ran)

    @property
    def plan(self):
        return Plan.load(Layout(self.root))

    @property
    def report(self):
        return json.loads((self.root / "report" / "report.json").read_text())

    def manifest(self, copy="raw", split="train"):
        return self.plan.layout.manifest(copy, self.plan.settings.name, split)

    def cuts(self, copy="raw", split="train"):
        """By id, as plain JSON."""
        with gzip.open(self.manifest(copy, split)) as lines:
            return {cut["id"]: cut for cut in map(json.loads, lines)}

    def features(self, copy="raw", split="train"):
        """By id, read the way Lhotse reads them."""
        found = {}
        for name, cut in self.cuts(copy, split).items():
            path, key = cut["features"]["storage_path"], cut["features"]["storage_key"]
            if cut["features"]["storage_type"] == "lilcom_chunky":
                from lhotse import LilcomChunkyReader

                found[name] = LilcomChunkyReader(path).read(key)
                continue
            with h5py.File(path) as shard:
                found[name] = shard[key][:]
        assert found, "a comparison of no features would prove nothing"
        return found

    def digests(self):
        """Of the shards, manifests and statistics, leaving out where the output lies."""
        found = {}
        for folder in ("raw", "normalized", "cmvn"):
            for path in filter(Path.is_file, (self.root / folder).rglob("*")):
                content = path.read_bytes()
                if path.suffix == ".gz":
                    here = json.dumps(str(self.root.resolve()))[1:-1]
                    content = gzip.decompress(content).replace(here.encode(), b"")
                found[str(path.relative_to(self.root))] = hashlib.sha256(content).hexdigest()
        assert found, "a comparison of no files would prove nothing"
        return found


def mill(output, threads=1, gpu=False, jobs=None, **config):
    """The real planner and stages, in this process. `ran` lists the rule of each job it took.

    It stops after `jobs` of them, as if killed.
    """
    planner = Planner(load_settings(_plain({"output": output} | config)), workers=1)
    plan, ran = planner.plan, []
    with preflight.holding(plan):
        planner.commit(on_gpus=bool(local_gpu_jobs(plan.settings.device, int(gpu))))
        order = ["extract", "subsets", "stats", "speaker_stats", "normalize", "validate"]
        for rule, name in sorted(plan.jobs(), key=lambda job: [*order, job[0]].index(job[0])):
            if not plan.is_done(rule, name) and len(ran) != jobs:
                plan.layout.receipt(rule, name).unlink(missing_ok=True)
                run_job(plan.layout, rule, name, threads, gpu)
                ran.append(rule)
    return Output(output, ran)


def snakemake_command(folder, config, *flags, snakefile=ROOT / "Snakefile"):
    """To be run in `folder`, where this writes the config."""
    (folder / "config.yaml").write_text(yaml.safe_dump(_plain(config), sort_keys=False))
    cores = [] if "--cores" in flags else ["--cores", "2"]
    return [
        sys.executable,
        "-m",
        "snakemake",
        *flags,
        "--snakefile",
        str(snakefile),
        *cores,
        "--configfile=config.yaml",
    ]


def snakemake(folder, config, *flags, succeeds=True, env=None, snakefile=ROOT / "Snakefile"):
    """`ran` lists the rule of each job, in a dry run too; `said` is all that it printed."""
    is_dry = bool({"-n", "--dry-run"} & set(flags))  # which keeps no log, so it has to say all
    earlier_logs = set(folder.glob(".snakemake/log/*"))
    done = subprocess.run(
        snakemake_command(folder, config, *flags, *["-p"] * is_dry, snakefile=snakefile),
        cwd=folder,
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert (done.returncode == 0) == succeeds, done.stdout
    logs = set(folder.glob(".snakemake/log/*")) - earlier_logs
    detail = done.stdout if is_dry else "".join(log.read_text() for log in logs)
    heads = (line.removeprefix("local") for line in detail.splitlines())
    ran = [head[5:-1] for head in heads if head.startswith("rule ") and head != "rule all:"]
    output = Output(folder / config.get("output", "results"), sorted(ran))
    output.said = done.stdout
    return output


def _plain(config):
    return json.loads(json.dumps(config, default=str))
