"""`melmill verify` on outputs whose every file is as some job wrote it, but which do not agree."""

import gzip
import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from melmill.base.files import checksum
from melmill.store.verify import problems
from melmill.workflow.stages.runner import run_job
from tests.harness import Output, mill, snakemake

EXPORTS = {"export": ["kaldi", "lilcom"], "shuffled": {"all": ["train", "dev"]}}
SPEAKERS = {"train": "abab", "dev": "ccc"}


@pytest.fixture
def config(tmp_path, demo):
    """The split `train` has two shards. Each utterance is half a second of a file of its own."""
    speech, _ = soundfile.read(demo / "audio/train/austen-0870.flac")
    pieces = iter(np.split(speech[:56_000], 7))
    for split, speakers in SPEAKERS.items():
        rows = ["id,path,speaker"]
        for number, speaker in enumerate(speakers):
            soundfile.write(path := tmp_path / f"{split}{number}.wav", next(pieces), 16000)
            rows.append(f"{path.stem},{path},{speaker}")
        (tmp_path / f"{split}.csv").write_text("\n".join(rows))
    corpus = {split: tmp_path / f"{split}.csv" for split in SPEAKERS}
    return {"output": tmp_path / "out", "corpus": corpus, "shard_hours": 1.6 / 3600}


def verify(output, threads=1):
    return list(problems(output.plan, threads))


def named(output):
    """The file or folder that each problem begins with."""
    return {line.split()[0].rstrip(":").removeprefix(f"{output.root}/") for line in verify(output)}


def put_aside(output):
    plan = output.plan
    return {rule for rule, name in plan.jobs() if not plan.is_done(rule, name)}


def redo(output, rule, name=None):
    """That job alone."""
    plan = output.plan
    name = name or plan.receipts.get(rule, plan.stats)
    plan.layout.receipt(rule, name).unlink(missing_ok=True)
    run_job(plan.layout, rule, name, 1, False)


def extract_other_audio(output, split, change, row=0):
    """Redoes the split's first shard, under its old name, from audio that `change` has altered."""
    shard, path = output.plan.shards_of(split)[0], output.root.parent / f"{split}{row}.wav"
    original = path.read_bytes()
    soundfile.write(path, change(soundfile.read(path)[0]), 16000)
    extract_again(output, shard)
    return shard, lambda: path.write_bytes(original)


def extract_again(output, shard):
    """Without the records by which extraction refuses other audio."""
    output.plan.layout.fingerprints(shard.raw).unlink()
    output.plan.layout.index("raw", shard.raw).unlink()
    redo(output, "extract", shard.raw)


def quieter(samples):
    return samples * np.linspace(0.1, 1, len(samples))


def shorter(samples):
    return samples[:4000]


def finish(output):
    """Does the plan's open jobs, without a new look at the corpus."""
    order = ["extract", "stats", "speaker_stats", "normalize"]
    for rule, name in sorted(output.plan.jobs(), key=lambda job: [*order, job[0]].index(job[0])):
        run_job(output.plan.layout, rule, name, 1, False)


def rewrite(output, rule, path, content):
    """As if the job had written that."""
    path.write_bytes(content)
    receipt = output.plan.layout.receipt(rule, output.plan.receipts.get(rule, output.plan.stats))
    record = json.loads(receipt.read_text())
    record["files"][str(path.relative_to(output.root))] = checksum(path)
    receipt.write_text(json.dumps(record))


@pytest.mark.parametrize(
    "options",
    [
        {"cmvn": {"use_speakers": True, "norm_vars": True}} | EXPORTS,
        {"cmvn": {"mode": "speaker"}, "storage": {"dtype": "float16"}} | EXPORTS,
        {"cmvn": {"mode": "utterance"}, "keep_raw": False, "deltas": {"order": 2}},
        {"cmvn": {"mode": "none"}, "features": {"preset": "kaldi", "type": "mfcc"}} | EXPORTS,
    ],
)
def test_a_sound_output_with_a_rejected_utterance_has_no_problem(tmp_path, config, options):
    (tmp_path / "train1.wav").write_text("no audio")
    output = mill(**config | options, max_rejected=0.5)
    assert verify(output, threads=2) == []
    assert put_aside(output) == set()


def test_a_shard_of_other_lengths_is_found_in_all_that_was_made_from_it(config):
    output = mill(**config | EXPORTS)
    shard, _ = extract_other_audio(output, "train", shorter)
    manifests = {
        f"{folder}{copy}/corpus_cuts_{split}.jsonl.gz"
        for folder in ("", "export/lilcom/")
        for copy in ("raw", "normalized")
        for split in ("train", "all")
    }
    expected = manifests | {
        f"state/stats/{output.plan.stats}.stats",
        f"normalized/shards/{shard.normalized}.h5",
        f"export/kaldi/shards/{shard.raw}.ark",
        f"export/lilcom/shards/{shard.raw}.lca",
        "export/kaldi/raw/train",
        "export/kaldi/normalized/train",
    }
    assert named(output) == expected
    assert "'train0' (50 frames at 0" in "".join(verify(output))
    assert named(output) == expected  # and no receipt has come back
    assert put_aside(output) == {rule for rule, _ in output.plan.jobs()} - {
        "extract",
        "check_joins",
    }

    finish(output)
    assert verify(output) == []


def test_one_run_of_snakemake_mends_it(tmp_path, config):
    output = mill(**config)
    sound = output.digests()
    shard, put_back = extract_other_audio(output, "train", quieter)
    for rule, name in ("stats", None), ("publish_stats", None), ("normalize", shard.normalized):
        redo(output, rule, name)
    put_back()
    extract_again(output, shard)
    assert verify(output)
    assert "extract" not in snakemake(tmp_path, config).ran
    assert output.digests() == sound
    assert verify(output) == []


@pytest.mark.parametrize("row", range(3))
def test_any_one_utterance_of_other_values_is_found_and_only_its_shard_redone(config, row):
    output = mill(**config, validation={"samples": 1})
    shard, _ = extract_other_audio(output, "dev", quieter, row)
    (problem,) = verify(output)
    assert f"{shard.normalized}.h5: dataset {row} was not made from" in problem
    plan = output.plan
    assert [s for s in plan.shards if not plan.is_done("normalize", s.normalized)] == [shard]
    assert put_aside(output) == {"normalize", "validate", "publish_normalized", "report", "verdict"}


@pytest.mark.parametrize("keep_raw", [True, False])
def test_a_raw_shard_that_an_older_one_has_replaced_is_found(tmp_path, config, keep_raw):
    output = mill(**config, keep_raw=keep_raw)
    older = shutil.copytree(output.root, tmp_path / "older")
    shard, _ = extract_other_audio(output, "dev", quieter)
    redo(output, "normalize", shard.normalized)
    assert verify(output) == []
    for path in output.plan.files("extract", shard.raw):
        shutil.copy(older / path.relative_to(output.root), path)
    assert named(output) == {f"normalized/shards/{shard.normalized}.h5"}


def test_archives_of_other_values_are_found(config):
    output = mill(**config | EXPORTS, cmvn={"mode": "none"})
    shard, _ = extract_other_audio(output, "dev", quieter)
    archives = f"kaldi/shards/{shard.raw}.ark", f"lilcom/shards/{shard.raw}.lca"
    assert named(output) == {f"export/{archive}" for archive in archives}


@pytest.mark.parametrize("cmvn", [{"mode": "speaker"}, {"use_speakers": True}])
def test_outdated_statistics_of_speakers_are_found(config, cmvn):
    output = mill(**config, cmvn=cmvn)
    shard, _ = extract_other_audio(output, "dev", quieter)
    redo(output, "normalize", shard.normalized)
    assert named(output) == {"state/speakers"}
    assert {"speaker_stats", "normalize"} <= put_aside(output)
    finish(output)
    assert verify(output) == []


def test_published_statistics_that_were_left_behind_are_found(config):
    output = mill(**config, cmvn={"mode": "none"})
    extract_other_audio(output, "train", quieter)
    redo(output, "stats")
    assert named(output) == {"cmvn/global_cmvn.stats"}
    assert put_aside(output) == {"publish_stats", "report", "verdict"}


def test_given_statistics_need_not_be_those_of_the_shards(tmp_path, config):
    other = mill(**config | {"output": tmp_path / "other"}, cmvn={"stats_from": ["dev"]})
    output = mill(**config, cmvn={"stats": other.root / "cmvn/global_cmvn.stats"})
    assert verify(output) == []


def with_feature(key, value):
    return lambda cuts: [*cuts[:-1], cuts[-1] | {"features": cuts[-1]["features"] | {key: value}}]


def test_each_kind_of_wrong_cut_is_found_and_the_receipt_returns_with_the_right_one(config):
    output = mill(**config, shuffled=EXPORTS["shuffled"])
    edits = [
        lambda cuts: cuts[:-1],
        lambda cuts: [*cuts, cuts[0]],
        lambda cuts: [*cuts[:-1], cuts[-1] | {"id": "other"}],
        with_feature("storage_key", "9"),
        with_feature("storage_path", "/elsewhere/raw/shards/train.h5"),
        with_feature("num_frames", 49),
    ]
    for split in ("train", "all"):
        path = output.manifest("raw", split)
        original, receipt = path.read_bytes(), output.plan.receipt("publish_raw")
        record = receipt.read_bytes()
        for edit in edits:
            lines = map(json.dumps, edit(list(output.cuts("raw", split).values())))
            rewrite(output, "publish_raw", path, gzip.compress("\n".join(lines).encode()))
            assert named(output) == {f"raw/{path.name}"}
            assert put_aside(output) == {"publish_raw", "report", "verdict"}

            path.write_bytes(original)
            receipt.with_suffix(".damaged").write_bytes(record)
            assert verify(output) == []
            assert put_aside(output) == set()


def test_a_receipt_stays_aside_while_its_job_cannot_be_judged(config):
    output = mill(**config)
    shard, _ = extract_other_audio(output, "dev", quieter)
    verify(output)
    os.truncate(output.plan.layout.shard("raw", shard.raw), 100)
    assert named(output) == {f"raw/shards/{shard.raw}.h5"}
    assert {"extract", "normalize", "verdict"} <= put_aside(output)


def test_a_run_that_was_cut_short_does_not_bring_the_old_verdict_back(config):
    output = mill(**config)
    shard, _ = extract_other_audio(output, "dev", quieter)
    verify(output)
    redo(output, "normalize", shard.normalized)
    for _ in range(2):
        assert f"the job validate {shard.validation} has not finished" in verify(output)
        assert put_aside(output) == {"validate", "publish_normalized", "report", "verdict"}


def test_a_read_only_output_is_judged_the_same_and_left_as_it_is(config, monkeypatch):
    output = mill(**config | EXPORTS)
    extract_other_audio(output, "train", shorter)
    before = sorted(output.root.rglob("*"))
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda *_: False)  # permissions do not stop root
        found = verify(output)
    assert sorted(output.root.rglob("*")) == before
    assert found == verify(output) != []


def test_a_moved_output_has_one_problem_which_hides_no_other(tmp_path, config):
    output = mill(**config | EXPORTS)
    (problem,) = verify(moved := Output(shutil.copytree(output.root, tmp_path / "moved")))
    assert "has been moved" in problem
    assert put_aside(moved) == set()
    extract_other_audio(moved, "dev", shorter)
    assert "raw/corpus_cuts_dev.jsonl.gz" in named(moved)


def test_a_listing_may_have_the_name_of_another_split(config):
    plan = mill(**config).plan
    first, *others = plan.shards
    name = first.group.listing.replace("train", "once-called.so")
    plan.layout.listing(first.group.listing).rename(plan.layout.listing(name))
    plan = replace(plan, shards=[replace(first, group=replace(first.group, listing=name)), *others])
    assert list(problems(plan, 1)) == []
    with plan.layout.listing(name).open("ab") as listing:
        listing.write(b"\n")
    assert list(problems(plan, 1)) == [f"{plan.layout.listing(name)} differs from what was written"]
