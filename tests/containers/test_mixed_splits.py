"""Splits whose audio lies mixed in one gzip file, as Common Voice's does."""

import gzip
import random

import numpy as np
import pytest

from melmill.audio.containers import gunzip, libz
from melmill.workflow import bundles
from melmill.workflow.stages import runner
from tests.containers.packing import RAW, tar
from tests.harness import mill, snakemake

SPLITS = "dev", "train", "test"


@pytest.fixture
def members(samples):
    header, rng = samples[2].audio[:44], random.Random(0)
    size, splits = len(samples[2].audio) - 44, rng.choices(SPLITS, (1, 6, 1), k=400)
    clips = {f"{split}{n:03}.wav": header + rng.randbytes(size) for n, split in enumerate(splits)}
    found = {f"cv/clips/{name}": content for name, content in clips.items()}
    for split in SPLITS:
        rows = "".join(f"a\t{name}\twords\n" for name in clips if name.startswith(split))
        found[f"cv/{split}.tsv"] = f"client_id\tpath\tsentence\n{rows}".encode()
    return found


def config(archive, **more):
    corpus = {split: f"{archive}/cv/{split}.tsv" for split in SPLITS}
    return {"corpus": corpus, "shard_hours": 0.012, **RAW} | more


@pytest.fixture
def inflated(monkeypatch):
    monkeypatch.setattr(gunzip, "_spacing", lambda _: 1 << 15)
    written, inflate = [], libz.Inflater.inflate

    def noting(self, *arguments, **keywords):
        inflate(self, *arguments, **keywords)
        written.append(self.written)

    monkeypatch.setattr(libz.Inflater, "inflate", noting)
    return written


def run_in_bundles(plan, rule, count):
    names = [name for own, name in plan.jobs() if own == rule]
    for bundle, own in bundles.bundled(plan, rule, names, count).items():
        if len(own) > 1:
            bundles.save(plan.layout, rule, bundle, own)
        runner.run_job(plan.layout, rule, bundle, 2, False)


@pytest.mark.parametrize("jobs", [1, 2, None])
def test_one_pass_serves_all_splits(tmp_path, members, inflated, jobs):
    archive = tar(tmp_path / "cv.tar.gz", members)
    plan = mill(tmp_path / "out", jobs=0, **config(archive)).plan
    assert len(plan.shards) == 3 * len(plan.shards_of("train")) > 6
    run_in_bundles(plan, "extract", jobs)
    assert sum(inflated) < 2.1 * len(gzip.decompress(archive.read_bytes()))
    output = mill(tmp_path / "out", **config(archive))
    assert "extract" not in output.ran
    plain = mill(tmp_path / "plain", **config(tar(tmp_path / "cv.tar", members)))
    for split in SPLITS:
        np.testing.assert_equal(output.features(split=split), plain.features(split=split))


def test_what_the_memory_cannot_keep_is_inflated_again(tmp_path, members, inflated, monkeypatch):
    archive = tar(tmp_path / "cv.tar.gz", members)
    monkeypatch.setattr(runner, "_RESERVED_BYTES", 50_000)
    run_in_bundles(mill(tmp_path / "out", jobs=0, **config(archive)).plan, "extract", 1)
    assert sum(inflated) > 2.3 * len(gzip.decompress(archive.read_bytes()))
    assert not gunzip._reserved
    apart = mill(tmp_path / "apart", **config(archive))
    assert mill(tmp_path / "out", **config(archive)).digests() == apart.digests()


@pytest.mark.parametrize("name", ["cv.tar", "sorted.tar.gz"])
def test_other_splits_are_divided_by_themselves(tmp_path, members, name):
    members = dict(sorted(members.items())) if "sorted" in name else members
    plan = mill(tmp_path / "out", jobs=0, **config(tar(tmp_path / name, members))).plan
    assert [len(plan.shards_of(split)) for split in ("dev", "test")] == [1, 1]
    assert not any(shard.group.host for shard in plan.shards)


def test_a_split_that_is_added_redoes_no_shard(tmp_path, members):
    whole = config(tar(tmp_path / "cv.tar.gz", members))
    small = mill(tmp_path / "out", **whole | {"corpus": {"dev": whole["corpus"]["dev"]}}).plan
    grown = mill(tmp_path / "out", **whole)
    assert [shard.raw for shard in grown.plan.shards_of("dev")] == [s.raw for s in small.shards]
    assert grown.ran.count("extract") == len(grown.plan.shards) - len(small.shards)


def test_a_renamed_split_of_windows_and_speeds_keeps_its_shards(tmp_path, members):
    def cut_up(archive, name):
        own = {"path": f"{archive}/cv/dev.tsv", "window": 0.25, "speeds": [0.9, 1]}
        return config(archive, corpus={"train": f"{archive}/cv/train.tsv", name: own})

    archive = tar(tmp_path / "cv.tar.gz", members)
    run_in_bundles(mill(tmp_path / "out", jobs=0, **cut_up(archive, "dev")).plan, "extract", 2)
    output = mill(tmp_path / "out", **cut_up(archive, "valid"))
    assert "extract" not in output.ran
    plain = mill(tmp_path / "plain", **cut_up(tar(tmp_path / "cv.tar", members), "valid"))
    np.testing.assert_equal(output.features(split="valid"), plain.features(split="valid"))


def test_the_workflow(tmp_path, members):
    whole = config(tar(tmp_path / "cv.tar.gz", members), cmvn={}, keep_raw=False)
    output = snakemake(tmp_path, whole)
    assert output.digests() == mill(tmp_path / "one by one", **whole).digests()
