"""report.json and the tables tell the truth, also about a run that went badly."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas
import pytest
import soundfile

from melmill.errors import MelmillError
from melmill.report import plots, shard_summary
from melmill.store import read_arrays
from melmill.store.layout import REPORT_FILES
from melmill.workflow.stages.runner import run_job
from tests.harness import Output, mill
from tests.report.corpora import HOSTILE_IDS, HOSTILE_TEXT
from tests.report.reading import read_table


def report_again(output, threads=1):
    plan = output.plan
    plan.receipt("report").unlink()
    plan.receipt("verdict").unlink()
    run_job(plan.layout, "report", plan.receipts["report"], threads, False)


def tables(output):
    return [read_table(output.root / "report" / name) for name in REPORT_FILES if ".tsv" in name]


@pytest.fixture
def small(demo, tmp_path):
    shutil.copytree(demo / "audio" / "dev", tmp_path / "audio")
    return {"output": tmp_path / "out", "corpus": tmp_path / "audio", "validation": {"samples": 1}}


@pytest.mark.parametrize("copy", ["raw", "normalized"])
def test_the_bins_are_those_of_the_stored_features(planted, copy):
    stored = np.concatenate(list(planted.features(copy).values())).astype(float)
    bins = planted.report["splits"]["train"]["bins"][copy]
    np.testing.assert_allclose(bins["mean"], stored.mean(axis=0), atol=1e-4)
    np.testing.assert_allclose(bins["deviation"], stored.std(axis=0), atol=1e-4)


def test_the_table_describes_the_audio(planted):
    table = pandas.read_csv(planted.root / "report" / "utterances.tsv.gz", sep="\t")
    cuts = planted.cuts() | planted.cuts(split="dev")
    assert sorted(table.id) == sorted(cuts)
    for row in table.itertuples():
        samples, rate = soundfile.read(cuts[row.id]["recording"]["sources"][0]["source"])
        expected = abs(samples).max(), samples.std(), samples.mean(), (samples == 0).mean()
        assert (row.peak, row.rms, row.dc_offset, row.zeros) == pytest.approx(expected, abs=1e-4)
        assert (row.source_rate, row.frames) == (rate, cuts[row.id]["features"]["num_frames"])


def test_the_plots_add_up_to_the_table(planted):
    report, (_, table) = planted.report, tables(planted)
    durations = report["durations"]
    assert set(table.split) == {"train", "dev"}
    for split, rows in table.groupby("split"):
        counts, _ = np.histogram(rows.seconds, durations["edges"])
        assert durations["utterances"][split] == counts.tolist()
    seconds = {(f["rate"], f["codec"]): 3600 * f["hours"] for f in report["formats"]}
    expected = table.groupby(["source_rate", "codec"]).seconds.sum().to_dict()
    assert seconds == pytest.approx(expected, abs=1e-3)
    assert sum(shard["utterances"] for shard in report["shards"]) == len(table)


def test_speakers_hours_add_up_to_the_table(transcribed):
    speakers, (_, table) = transcribed.report["speakers"], tables(transcribed)
    hours = table.groupby("speaker").seconds.sum().sort_values(ascending=False) / 3600
    most = {row["speaker"]: row["hours"] for row in speakers["most"]}
    assert most == pytest.approx(hours[:12].to_dict(), rel=1e-4)
    assert [own for _, own in speakers["hours_by_rank"]] == pytest.approx(hours.tolist(), rel=1e-3)


def test_ids_and_text_come_back_exactly(hostile):
    rejected, written = tables(hostile)
    assert list(rejected.columns) == ["split", "id", "reason", "detail"]
    assert sorted(rejected.id) == sorted(f"{name} " for name in HOSTILE_IDS)
    assert sorted(written.id) == sorted(written.speaker) == sorted(HOSTILE_IDS)
    assert set(written.text) == {HOSTILE_TEXT}
    assert [row["speaker"] for row in hostile.report["speakers"]["most"]] == HOSTILE_IDS


def test_hours_are_accounted_for_by_reason(small):
    broken = small["corpus"] / "cards-005.wav"
    broken.write_bytes(broken.read_bytes()[:60000])
    corpus = {"train": {"path": small["corpus"], "min_duration": 1.6}}
    split = mill(**small | {"corpus": corpus}, max_rejected=0.5).report["splits"]["train"]
    assert [split[key] for key in ("input", "utterances", "rejected", "filtered")] == [3, 1, 1, 1]
    assert 3600 * split["filtered_hours_by_reason"]["min_duration"] == pytest.approx(1.55, abs=0.01)
    assert 1.8 < 3600 * split["rejected_hours_by_reason"]["truncated"] < 3.6
    assert split["input_hours"] > split["hours"] + 3.3 / 3600


def test_splits_beyond_the_colours_are_drawn_together(planted):
    facts, names = planted.report, [f"s{n}" for n in range(10)]
    facts["splits"] = dict.fromkeys(names)
    facts["durations"] = {"edges": [1, 2], "utterances": {name: [5] for name in names}}
    tips = re.findall("<title>(.*?) from", plots.durations(facts))
    assert tips == [*(f"{name}: 5" for name in names[:7]), "3 others: 15"]


def test_chunks_and_processes_change_nothing(planted, monkeypatch, tmp_path):
    shutil.copytree(planted.root, tmp_path / "copy")
    monkeypatch.setattr(shard_summary, "_CHUNK", 2)
    report_again(again := Output(tmp_path / "copy"), threads=2)
    for key in ("checks", "worst_cases", "durations", "shards"):
        assert again.report[key] == planted.report[key]
    assert tables(again)[1].equals(tables(planted)[1])


@pytest.mark.parametrize(
    ("config", "copies"),
    [
        ({"keep_raw": False, "storage": {"dtype": "float16"}}, ["normalized", "raw"]),
        ({"cmvn": {"mode": "none"}, "features": {"use_log_fbank": False}}, ["raw"]),
        ({"cmvn": {"mode": "utterance"}, "deltas": {"order": 2}}, ["normalized", "raw"]),
    ],
    ids=str,
)
def test_every_kind_of_output_is_reported(small, config, copies):
    report = mill(**small, **config).report
    assert report["verdict"] == "pass"
    bins = report["splits"]["train"]["bins"]
    assert {copy: len(found["mean"]) for copy, found in bins.items()} == dict.fromkeys(copies, 80)


def test_audio_that_has_gone_is_not_played(small):
    output = mill(**small)
    shutil.rmtree(small["corpus"])
    report_again(output)
    page = (output.root / "report" / "index.html").read_text()
    assert "can no longer be read (missing)" in page
    assert "<audio" not in page


def test_a_corpus_with_nothing_readable_fails(small):
    for path in small["corpus"].iterdir():
        path.write_bytes(b"")
    with pytest.raises(MelmillError, match="Verdict: fail"):
        mill(**small)
    output = Output(small["output"])
    assert [len(table) for table in tables(output)] == [3, 0]
    assert "No, not yet." in (output.root / "report" / "index.html").read_text()


@pytest.mark.parametrize(
    ("kind", "copy", "damage"),
    [
        ("index", "raw", lambda content: content[:100]),
        ("index", "raw", lambda content: content[:-1500] + bytes(8) + content[-1492:]),
        ("index", "normalized", lambda content: b""),
        ("shard", "normalized", lambda content: content[:5000]),
    ],
)
def test_a_shard_damaged_after_validation_fails_and_is_made_again(small, kind, copy, damage):
    output = mill(**small)
    plan, before = output.plan, output.digests()
    path = getattr(plan.layout, kind)(copy, plan.shards[0].name(copy))
    path.write_bytes(damage(path.read_bytes()))
    report_again(output)
    assert output.report["verdict"] == "fail"
    assert [found["shard"] for found in output.report["damaged"]] == [path.stem]
    with pytest.raises(MelmillError, match="Verdict: fail"):
        run_job(plan.layout, "verdict", plan.receipts["verdict"], 1, False)
    assert mill(**small).report["verdict"] == "pass"
    assert output.digests() == before


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("garbage", [b"\0", b"\x7f", b"\xff"])
def test_damage_in_moments_that_were_judged_already_fails(planted, monkeypatch, tmp_path, garbage):
    shutil.copytree(planted.root, tmp_path / "copy")
    monkeypatch.setattr(shard_summary, "_CHUNK", 1)
    plan = (again := Output(tmp_path / "copy")).plan
    shard = max(plan.shards, key=lambda shard: shard.group.utterances)
    content = (path := plan.layout.index("raw", shard.raw)).read_bytes()
    first = read_arrays(path, "utterance_moments")[0][0].tobytes()
    assert shard.group.utterances * len(first) > 4096  # what zipfile reads ahead
    path.write_bytes(content.replace(first, garbage * len(first)))
    report_again(again)
    assert [found["shard"] for found in again.report["damaged"]] == [shard.raw]
    assert len(tables(again)[1]) == len(tables(planted)[1]) - shard.group.utterances


def test_a_manifest_cut_short_fails(small):
    output = mill(**small)
    output.manifest().write_bytes(output.manifest().read_bytes()[:200])
    report_again(output)
    assert [c["name"] for c in output.report["checks"] if c["status"] == "fail"] == ["accounting"]


def test_the_rule_graph_has_no_implied_edges(planted):
    graph = planted.report["rule_graph"]
    assert (graph["extract"], graph["normalize"]) == ([], ["stats"])
    assert (graph["validate"], graph["verdict"]) == (["normalize"], ["report"])


def test_the_report_imports_nothing_slow():
    code = "import json, sys, melmill.workflow.stages.report; print(json.dumps(list(sys.modules)))"
    modules = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert not {"torch", "lhotse", "pandas", "snakemake", "h5py"} & set(modules)
