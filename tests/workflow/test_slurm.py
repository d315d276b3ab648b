"""The SLURM profile, against real SLURM."""

import json
import re
import shlex
import sys
import time
from types import SimpleNamespace

import pytest
import yaml

from melmill.errors import MelmillError
from melmill.workflow.driver import resources
from melmill.workflow.driver.executor import cluster_has_gpus
from tests.containers.packing import tar
from tests.corpus.listing import json_lines
from tests.harness import ROOT, Output, mill
from tests.workflow.slurm import private_cluster

MELMILL = [sys.executable, "-m", "melmill", "run", "--configfile", "my config.yaml"]
PROFILE = ["--profile", "slurm"]
IMPATIENT = ["--slurm-init-seconds-before-status-checks=1", "--seconds-between-status-checks=1"]

# The first cluster job to read this recording stops there, and says who it is.
HOLD = """
if [ -n "$SLURM_JOB_ID" ] && mkdir once 2>/dev/null; then
  echo "$SLURM_JOB_ID" >once/job && mv once/job held && sleep 600
fi
cat "$1"
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with private_cluster(tmp_path_factory.mktemp("slurm")) as started:
        yield started


def configure(folder, **config):
    (folder / "my config.yaml").write_text(yaml.safe_dump(config))


def test_a_run_with_a_cancelled_job_equals_a_local_one(cluster, demo, tmp_path):
    folder = tmp_path / "my project"
    (folder / "data").mkdir(parents=True)
    (folder / "hold.sh").write_text(HOLD)
    audio = sorted(path for path in (demo / "audio/train").iterdir() if path.suffix != ".txt")
    sources = {path.stem: str(path) for path in audio}
    hold = shlex.join(["sh", str(folder / "hold.sh"), sources["cards-002"]])
    sources["cards-002"] = f"{hold} |"
    (folder / "data/wav.scp").write_text("".join(f"{k} {v}\n" for k, v in sources.items()))
    config = {"corpus": str(folder / "data"), "allow_commands": True, "shard_hours": 0.005}
    config["features"] = {"dither": 1e-4}
    configure(folder, output="my features", **config)
    site = ["--default-resources", "slurm_account=lab", "slurm_partition=speech"]
    before = len(cluster.jobs())

    with (tmp_path / "said").open("w") as log:
        flags = [*PROFILE, *IMPATIENT, *site, "--set-threads", "normalize=2"]
        run = cluster.start(*MELMILL, *flags, cwd=folder, stdout=log)
        deadline = time.monotonic() + 600
        while not (folder / "held").exists():
            assert run.poll() is None, (tmp_path / "said").read_text()
            assert time.monotonic() < deadline, (tmp_path / "said").read_text()
            time.sleep(0.2)
        held = (folder / "held").read_text().strip()
        cluster.run("scancel", held)
        assert run.wait(timeout=900) == 0, (tmp_path / "said").read_text()

    assert f"A job of extract failed. SLURM-job '{held}'" in (tmp_path / "said").read_text()
    output, local = Output(folder / "my features"), mill(tmp_path / "local", **config)
    assert output.report["splits"]["train"]["utterances"] == len(audio)
    assert output.digests() == local.digests()
    assert len(output.plan.shards) == 2

    attempts = {}
    for job in cluster.jobs()[before:]:
        rule, shard = re.fullmatch(r"rule_(\w+?)_wildcards_(.+)", job["Comment"]).groups()
        attempts.setdefault((rule, shard), []).append(job)
    heavy = ("extract", "normalize", "validate")
    assert set(attempts) == {job for job in output.plan.jobs() if job[0] in heavy}
    for (rule, shard), jobs in attempts.items():
        cancelled = ["CANCELLED"] * (jobs[0]["JobId"] == held)
        assert [job["JobState"] for job in jobs] == [*cancelled, "COMPLETED"]
        receipt = json.loads(output.plan.layout.receipt(rule, shard).read_text())
        groups = [output.plan.shard(shard).group]
        for attempt, job in enumerate(jobs, 1):
            assert (job["Account"], job["Partition"]) == ("lab", "speech")
            assert bool(re.search(r"gpu\W1$", job.get("TresPerJob", ""))) == (rule != "validate")
            assert int(job["NumCPUs"]) == receipt["threads"] == (2 if rule == "normalize" else 1)
            assert megabytes(job) == resources.memory_mb(rule, groups, attempt)
            assert minutes(job) == resources.minutes(groups, attempt)
    [(first, second)] = [jobs for jobs in attempts.values() if len(jobs) > 1]
    assert (megabytes(second), minutes(second)) == (2 * megabytes(first), 2 * minutes(first))


def test_splits_that_lie_mixed_in_a_gzip_file_share_a_job(cluster, demo, tmp_path):
    clips = sorted((demo / "audio/train").glob("*.flac"))
    archive = tar(tmp_path / "a.tar.gz", {path.name: path.read_bytes() for path in clips})
    for split, own in ("train", clips[:1] + clips[2:]), ("dev", clips[1:2]):
        rows = ({"path": f"{archive}/{path.name}"} for path in own)
        (tmp_path / f"{split}.jsonl").write_text(json_lines(*rows))
    corpus = {split: str(tmp_path / f"{split}.jsonl") for split in ("train", "dev")}
    configure(tmp_path, output="out", **(config := {"corpus": corpus, "cmvn": {"mode": "none"}}))
    before = len(cluster.jobs())
    with (tmp_path / "said").open("w") as log:
        run = cluster.start(*MELMILL, *PROFILE, *IMPATIENT, cwd=tmp_path, stdout=log)
        assert run.wait(timeout=900) == 0, (tmp_path / "said").read_text()
    rules = [job["Comment"].split("_")[1] for job in cluster.jobs()[before:]]
    assert sorted(rules) == ["extract", "validate", "validate"]
    assert Output(tmp_path / "out").digests() == mill(tmp_path / "local", **config).digests()


def megabytes(job):
    return int(job["MinMemoryNode"][:-1]) * {"M": 1, "G": 1024}[job["MinMemoryNode"][-1]]


def minutes(job):
    hours, rest, _ = map(int, job["TimeLimit"].split(":"))
    return 60 * hours + rest


def test_a_failing_verdict_is_given_once(cluster, demo, tmp_path):
    (tmp_path / "audio").mkdir()
    (tmp_path / "audio/good.wav").symlink_to(demo / "audio/train/cards-002.wav")
    (tmp_path / "audio/bad.wav").write_text("no audio")
    with pytest.raises(MelmillError, match="Verdict: fail"):
        mill(tmp_path / "out", corpus=tmp_path / "audio")
    configure(tmp_path, corpus=str(tmp_path / "audio"), output=str(tmp_path / "out"))
    from_checkout = [sys.executable, "-m", "snakemake", "--snakefile", ROOT / "Snakefile"]
    flags = ["--profile", ROOT / "workflow/profiles/slurm", "--configfile", "my config.yaml"]
    said = cluster.run(*from_checkout, *flags, *IMPATIENT, cwd=tmp_path, succeeds=False)
    assert said.count("melmill: Verdict: fail") == 1


@pytest.mark.parametrize(
    ("device", "flags", "gpus"),
    [
        ("auto", PROFILE, 1),
        ("cpu", PROFILE, 0),
        ("auto", [*PROFILE, "--resources", "gpu=0"], 0),
        ("auto", ["--jobs", "4"], 0),  # which is no cluster run
    ],
)
def test_a_dry_run_shows_which_jobs_get_a_gpu(
    cluster, demo, tmp_path, monkeypatch, device, flags, gpus
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    configure(tmp_path, corpus=str(demo / "audio/dev"), device=device)
    said = cluster.run(*MELMILL, "--dry-run", "-p", *flags, cwd=tmp_path)
    asked = re.findall(r"rule (\w+):\n(?: .*\n)*? +resources: .*gpu=(\d)", said)
    assert asked == [("extract", str(gpus)), ("normalize", str(gpus))]


def test_cuda_with_no_gpu_allowed_is_refused(cluster, demo, tmp_path):
    configure(tmp_path, corpus=str(demo / "audio/dev"), device="cuda")
    said = cluster.run(*MELMILL, *PROFILE, "--resources", "gpu=0", cwd=tmp_path, succeeds=False)
    assert "device is 'cuda', but --resources gpu=0 forbids it" in said


@pytest.mark.parametrize(
    ("sinfo", "expected"),
    [("echo '(null)'", False), ("echo '(null)'; echo 'gpu:a100:4(S:0-1)'", True), ("exit 1", True)],
)
def test_only_a_cluster_that_lists_no_gpu_has_none(tmp_path, monkeypatch, sinfo, expected):
    (tmp_path / "sinfo").write_text(f"#!/bin/sh\n{sinfo}\n")
    (tmp_path / "sinfo").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert cluster_has_gpus() == expected


@pytest.mark.parametrize(
    ("hours", "utterances", "expected"),
    [(0.5, 150, (1, 8001, 11)), (100, 30_000, (8, 8120, 30)), (1000, 3_000_000, (8, 20_000, 210))],
)
def test_requests_follow_the_shard(hours, utterances, expected):
    group = SimpleNamespace(seconds=hours * 3600, utterances=utterances)
    assert expected == (
        resources.cluster_threads(group),
        resources.memory_mb("extract", [group], attempt=1),
        resources.minutes([group], attempt=1),
    )
