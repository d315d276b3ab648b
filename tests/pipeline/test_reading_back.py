"""Normalization checks the raw values that it reads, so that validation need not read them."""

import pytest

from melmill.errors import MelmillError
from melmill.features.frontend import Frontend
from melmill.pipeline import normalizer
from melmill.store import integrity, shard
from melmill.workflow.stages import normalize, validate
from tests.harness import Output, mill

DAMAGED = r"raw/shards/\S+ differs from what was written"


def damage(job):
    path = job.layout.shard("raw", job.shard.raw)
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(4))


@pytest.mark.parametrize(("mode", "copies"), [("online", {"normalized"}), ("none", {"raw"})])
def test_sound_values_are_read_back_once(tmp_path, demo, gpu, monkeypatch, mode, copies):
    read, check = set(), integrity._value_faults

    def noting(path, dtype, task):
        read.update(path.parents[1].name for _ in task[0])
        return check(path, dtype, task)

    monkeypatch.setattr(integrity, "_value_faults", noting)
    mill(tmp_path, corpus=demo / "audio" / "train", gpu=gpu, cmvn={"mode": mode})
    assert read == copies


@pytest.mark.parametrize("chunk", [normalizer.CHUNK_FRAMES, 0], ids=["short", "long"])
def test_damaged_values_are_never_normalized(tmp_path, demo, gpu, monkeypatch, chunk):
    run = normalize.run
    monkeypatch.setattr(normalize, "run", lambda job, compute: damage(job) or run(job, compute))
    for module in (normalizer, shard):
        monkeypatch.setattr(module, "CHUNK_FRAMES", chunk)
    with pytest.raises(MelmillError, match=DAMAGED):
        mill(tmp_path, corpus=demo / "audio" / "train", gpu=gpu)
    assert not list((tmp_path / "normalized").rglob("*.h5"))


@pytest.mark.parametrize("rot", [False, True], ids=["written to", "rotted in a day"])
def test_damage_after_normalization_is_found(tmp_path, demo, gpu, monkeypatch, rot):
    run = validate.run
    monkeypatch.setattr(validate, "run", lambda job: damage(job) or run(job))
    if rot:
        for stage in (normalize, validate):
            monkeypatch.setattr(stage, "signature", lambda _: 1)
        monkeypatch.setattr(validate, "_TRUSTED_SECONDS", 0)
    with pytest.raises(MelmillError, match=DAMAGED):
        mill(tmp_path, corpus=demo / "audio" / "train", gpu=gpu)
    assert Output(tmp_path).report["verdict"] == "fail"


@pytest.mark.filterwarnings("ignore:invalid value")
def test_raw_values_that_are_not_finite_are_found(tmp_path, demo, gpu, monkeypatch):
    compute = Frontend.features

    def overflowing(*arguments):
        features = compute(*arguments)
        arguments[0].tensor(features.data)[3, 3] = float("inf")
        return features

    monkeypatch.setattr(Frontend, "features", overflowing)
    with pytest.raises(MelmillError, match=r"raw/shards/\S+ holds values that are not finite"):
        mill(tmp_path, corpus=demo / "audio", gpu=gpu, cmvn={"mode": "sliding"})
