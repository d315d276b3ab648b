"""Normalization checks the raw values that it reads, so that validation need not read them."""

import pytest

from melmill.errors import MelmillError
from melmill.frontend import Frontend
from melmill.stages import normalize, validate
from melmill.store import integrity
from tests.harness import Output, mill


def damage(job):
    path = job.layout.shard("raw", job.shard.raw)
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(4))


@pytest.mark.parametrize(("mode", "copies"), [("online", {"normalized"}), ("none", {"raw"})])
def test_sound_values_are_read_back_once(tmp_path, demo, gpu, monkeypatch, mode, copies):
    read, check = set(), integrity._value_faults

    def noting(shard, batches):
        read.update(shard.path.parents[1].name for _ in batches)
        return check(shard, batches)

    monkeypatch.setattr(integrity, "_value_faults", noting)
    mill(tmp_path, corpus=demo / "audio" / "train", gpu=gpu, cmvn={"mode": mode})
    assert read == copies


@pytest.mark.parametrize("stage", [normalize, validate], ids=["normalize", "validate"])
def test_damage_before_either_stage_is_found(tmp_path, demo, gpu, monkeypatch, stage):
    run = stage.run
    monkeypatch.setattr(stage, "run", lambda job: damage(job) or run(job))
    with pytest.raises(MelmillError, match=r"raw/shards/\S+ differs from what was written"):
        mill(tmp_path, corpus=demo / "audio" / "train", gpu=gpu)
    assert Output(tmp_path).report["verdict"] == "fail"


@pytest.mark.filterwarnings("ignore:invalid value")
def test_raw_values_that_are_not_finite_are_found(tmp_path, demo, gpu, monkeypatch):
    compute = Frontend.features

    def overflowing(*arguments):
        features = compute(*arguments)
        features.data[3, 3] = float("inf")
        return features

    monkeypatch.setattr(Frontend, "features", overflowing)
    with pytest.raises(MelmillError, match=r"raw/shards/\S+ holds values that are not finite"):
        mill(tmp_path, corpus=demo / "audio", gpu=gpu, cmvn={"mode": "sliding"})
