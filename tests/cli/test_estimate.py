"""`melmill estimate`, and the disk that a dry run foretells. No speed is judged."""

import json
import shutil
from collections import Counter
from dataclasses import replace
from itertools import compress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from melmill import cli
from melmill.config.load import load_settings
from melmill.store import Layout
from melmill.workflow.driver import disk
from melmill.workflow.estimating import forecast, outlook
from melmill.workflow.estimating.sample import sampled_rows
from melmill.workflow.estimating.trial import Trial, Wave, amount_of
from tests.harness import mill


@pytest.fixture(scope="module")
def config(demo, tmp_path_factory):
    """Seven minutes, in files of 1 to 7 seconds."""
    corpus = tmp_path_factory.mktemp("corpus")
    for number in range(16):
        shutil.copytree(demo / "audio/train", corpus / str(number))
    return {"corpus": str(corpus), "device": "cpu", "validation": {"samples": 1}}


@pytest.fixture(scope="module")
def real(config, tmp_path_factory):
    return mill(tmp_path_factory.mktemp("real"), **config)


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def test_a_sample_foretells_the_real_run(config, real, tmp_path, monkeypatch, capsys, said):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(forecast._FIRST_HOURS, False, 0.001)
    monkeypatch.setattr(forecast, "warm_up", lambda *_: None)  # only times would show it
    (tmp_path / "my.yaml").write_text(json.dumps(config))
    subset = "subsets.rare={from: train, where: seconds > 7}"
    assert cli.main(["estimate", "my.yaml", subset, "--cores=2", "--json"]) == 0

    facts, train = json.loads(capsys.readouterr().out), real.report["splits"]["train"]
    assert [path.name for path in tmp_path.iterdir()] == ["my.yaml"]
    assert facts["sample"]["utterances"] <= facts["utterances"] / 4 == train["utterances"] / 4
    assert facts["hours"] == pytest.approx(train["hours"], rel=0.01)
    assert facts["disk_bytes"] == pytest.approx(size_of(real.root), rel=0.03)
    assert facts["disk_bytes_by_part"]["raw"] == pytest.approx(size_of(real.root / "raw"), rel=0.03)
    assert facts["compact_disk_bytes"] == pytest.approx(facts["disk_bytes"] / 4, rel=0.1)
    lines = outlook.in_words(facts | {"free_bytes": 1000}).splitlines()
    assert lines[0] == "Audio       6.9 min in 112 utterances"
    assert lines[2] == "Free        1 kB, which is too little"


def test_start_up_is_not_multiplied(config, real, tmp_path, monkeypatch):
    def trial(plan, host):
        work = 2 + amount_of(plan) / 10
        return Trial(amount_of(plan), [Wave(["extract"], 5 + work, work)], Counter(), real.report)

    monkeypatch.setitem(forecast._FIRST_HOURS, False, 0.001)
    monkeypatch.setattr(forecast, "warm_up", lambda *_: None)
    monkeypatch.setattr(forecast, "run_trial", trial)
    monkeypatch.setattr("time.monotonic", lambda: 100)
    found = forecast.forecast(load_settings(config), 1, tmp_path, began=97)
    assert found.seconds == pytest.approx(3 + 7 + amount_of(real.plan) / 10, abs=1.5)


def test_a_dry_runs_disk_is_the_real_one(real, tmp_path):
    assert not disk.needs(real.plan)
    needed = disk.needs(replace(real.plan, layout=Layout(tmp_path)))
    assert needed.total() == pytest.approx(size_of(real.root), rel=0.03)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=60), st.floats(0, 1), st.integers(1, 8))
def test_a_sample_takes_recordings_from_their_start(segments, share, at_once):
    rows = [(recording, at) for recording, count in enumerate(segments) for at in range(count)]
    files = [[b"%d" % recording] for recording, _ in rows]
    chosen = set(compress(rows, sampled_rows(files, share, at_once)))
    assert chosen
    assert all((recording, at - 1) in chosen for recording, at in chosen if at)
    assert all(sampled_rows(files, 1, at_once))


@pytest.mark.parametrize(("recordings", "expected"), [(1000, 100), (10, 4), (1, 1)])
def test_a_sample_has_its_share_and_work_for_each_thread(recordings, expected):
    files = [[b"%d" % (row * recordings // 1000)] for row in range(1000)]
    chosen = [file for (file,) in compress(files, sampled_rows(files, 0.1, at_once=4))]
    assert (len(chosen), len(set(chosen))) == (100, expected)
