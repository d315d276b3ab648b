"""On one host a job does many shards, each finished and resumable by itself."""

import json
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from melmill.errors import MelmillError
from melmill.workflow import bundles
from melmill.workflow.stages import extract
from melmill.workflow.stages.runner import run_job
from tests.harness import mill, snakemake


@pytest.fixture
def config(demo):
    return {"corpus": demo / "audio/train", "shard_hours": 1e-9, "validation": {"samples": 1}}


@given(st.lists(st.floats(0, 100), min_size=1, max_size=40), st.integers(1, 9))
def test_bundles_are_even_and_hold_each_shard_once(sizes, count):
    seconds = {f"shard-{number}": size for number, size in enumerate(sizes)}
    plan = Mock(companies=lambda _, names: [[name] for name in names])
    plan.shard = lambda name: Mock(group=Mock(seconds=seconds[name]))
    made = bundles.bundled(plan, "extract", list(seconds), count)
    assert sorted(name for names in made.values() for name in names) == sorted(seconds)
    assert len(made) == min(count, len(sizes))
    totals = [sum(map(seconds.get, names)) for names in made.values()]
    assert max(totals) - min(totals) <= max(sizes) + 1e-9


def test_one_job_does_all_shards_to_the_same_bytes_and_then_only_what_is_missing(tmp_path, config):
    output = snakemake(tmp_path, config | {"export": ["lilcom"]})
    for rule in ("extract", "normalize", "validate", "export_lca"):
        assert output.ran.count(rule) == 1
    assert len(output.plan.shards) == 7
    assert output.digests() == (expected := mill(tmp_path / "one by one", **config).digests())
    assert not list(output.root.glob("state/receipts/*/*-shards.*"))

    plan = output.plan
    started = {s.raw: started_at(plan, s) for s in plan.shards}
    for shard in plan.shards[:2]:
        plan.layout.shard("raw", shard.raw).unlink()
    again = snakemake(tmp_path, config | {"export": ["lilcom"]})
    assert again.ran == ["extract", "report", "validate", "verdict"]
    assert [s for s in plan.shards if started_at(plan, s) != started[s.raw]] == plan.shards[:2]
    assert again.digests() == expected


def started_at(plan, shard):
    return json.loads(plan.layout.receipt("extract", shard.raw).read_text())["started"]


def test_a_shard_that_fails_holds_up_no_other(tmp_path, config, monkeypatch):
    plan, run = mill(tmp_path, jobs=0, **config).plan, extract.run
    names = [shard.raw for shard in plan.shards]

    def failing(job, compute):
        if job.name == names[0]:
            raise MelmillError("The first shard is bad.")
        run(job, compute)

    monkeypatch.setattr(extract, "run", failing)
    bundles.save(plan.layout, "extract", "all-shards", names)
    with pytest.raises(MelmillError, match="first shard"):
        run_job(plan.layout, "extract", "all-shards", 3, False)
    assert [name for name in names if plan.is_done("extract", name)] == names[1:]
    assert not plan.layout.receipt("extract", "all-shards").exists()


@pytest.mark.parametrize(("cores", "jobs"), [(4, 1), (16, 4), (64, 7)])
def test_more_cores_get_more_jobs(tmp_path, config, cores, jobs):
    output = snakemake(tmp_path, config, "--dry-run", "--cores", str(cores))
    assert output.ran.count("extract") == output.ran.count("normalize") == jobs
