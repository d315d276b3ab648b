"""Several paths for a split, its `fraction`, and what it excludes."""

import shutil

import numpy as np
import pytest
import soundfile

from melmill.base import Workers
from melmill.config.load import load_settings
from melmill.errors import ConfigError, CorpusError
from melmill.workflow.planning.planner import Planner
from melmill.workflow.planning.split_table import SplitTable
from tests.corpus.listing import json_lines, save
from tests.harness import mill

NOISE = np.random.default_rng(0).uniform(-0.3, 0.3, (12, 16000))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, samples in enumerate(NOISE):
        (part := tmp_path / ("one", "two")[number % 2]).mkdir(exist_ok=True)
        soundfile.write(part / f"u{number}.wav", samples, 16000)
    return tmp_path


def settings(**source):
    return load_settings({"corpus": source, "output": "out"})


def table(**source):
    return SplitTable(settings(**source), "train", {}, Workers(1))


def ids(**source):
    read = table(**source)
    return [utterance.id for utterance in read.utterances(read.rows)]


def test_paths_of_any_kinds_are_read_in_order(folder):
    save(folder, {"m.csv": "id,path\nrow,one/u0.wav", "data/wav.scp": "line two/u1.wav"})
    assert ids(path=["m.csv", "two", "data"]) == ["row", *ids(path="two"), "line"]
    summary = table(path=["m.csv", "one", "two", "data"]).account.summary()
    assert summary == "a table, a folder of audio, a Kaldi data directory; audio = path, id = id"
    assert settings(path=["one"]) == settings(path="one")


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ({"gone/notes.md": ""}, "gone holds no audio files"),
        ({"gone/u2.flac": ""}, r"one/u2\.wav and in .*gone/u2\.flac\. .* the folder above both"),
        ({"gone": "id,path\nv,two/u1.wav\nu2,two/u3.wav"}, r"one/u2\.wav and in .*gone line 3\."),
        ({"gone": "path\nx.wav\ny.wav"}, r"\(2 of 2\) is missing .*gone line 2"),
    ],
)
def test_a_fault_of_the_second_path_is_named(folder, second, words):
    save(folder, second)
    with pytest.raises(CorpusError, match=words):
        Planner(settings(path=["one", "gone"]), 1)


def test_shards_are_kept_as_a_trial_grows(folder):
    def run(**source):
        output = mill("out", corpus=source, cmvn={"mode": "none"})
        return output, {shard.raw for shard in output.plan.shards}

    shards, features = set(), {}
    for source in {"path": "one", "fraction": 0.5}, {"path": "one"}, {"path": ["one", "two"]}:
        output, now = run(**source)
        assert (now > shards, output.ran.count("extract")) == (True, 1)
        assert output.features().keys() > features.keys()
        shards, features = now, output.features()
    assert len(features) == len(NOISE)

    save(folder, {"bad": ""})
    assert "extract" not in run(path=["one", "two"], exclude="bad")[0].ran
    save(folder, {"bad": "u1\r\n\r\nu3\r\n"})
    output, now = run(path=["one", "two"], exclude="bad")
    assert (len(now & shards), features.keys() - output.cuts().keys()) == (2, {"u1", "u3"})
    assert output.report["splits"]["train"]["filtered_by_reason"] == {"exclude": 2}

    shutil.rmtree("two")
    with pytest.raises(CorpusError, match=r"Some of the 10 utterances .*two is empty or gone"):
        run(path=["one", "two"])


def test_a_fraction_goes_by_the_id_alone(folder):
    rows = [f"n{number},/none/{number}.wav\n" for number in range(2000)]
    save(
        folder,
        {"m.csv": "".join(["id,path\n", *rows]), "w.csv": "".join(["id,path\n", *rows[::-2]])},
    )
    small, large = (set(ids(path="m.csv", fraction=share)) for share in (0.05, 0.5))
    assert small < large
    assert (len(small), len(large)) == (pytest.approx(100, abs=30), pytest.approx(1000, abs=70))
    assert set(ids(path="w.csv", fraction=0.05)) == small & set(ids(path="w.csv"))
    at_speeds = set(ids(path="m.csv", fraction=0.05, speeds=[0.9, 1]))
    assert at_speeds == small | {f"{name}_sp0.9" for name in small}
    summary = table(path="m.csv", fraction=0.05).account.summary()
    assert summary.endswith(f"; fraction 0.05 takes {len(small)} of 2,000")


def test_a_fraction_of_supervisions(folder):
    names = [f"s{number}" for number in range(40)]
    source = {"type": "file", "channels": [0], "source": "one/u0.wav"}
    recording = {"id": "r", "sources": [source], "sampling_rate": 16000, "duration": 1}
    said = ({"id": name, "recording_id": "r", "start": 0, "duration": 0.5} for name in names)
    save(folder, {"r": json_lines(recording), "s": json_lines(*said)})
    save(folder, {"m.csv": "".join(["id,path\n", *(f"{name},one/u0.wav\n" for name in names)])})
    taken = ids(recordings="r", supervisions="s", per_supervision=True, fraction=0.5)
    assert taken == ids(path="m.csv", fraction=0.5)


def test_a_trial_names_the_right_lines(folder):
    rows = "".join(f"n{number % 50},/none/{number}.wav\n" for number in range(100))
    with pytest.raises(CorpusError, match="occurs twice") as caught:
        table(path=str(save(folder, {"m.csv": f"id,path\n{rows}"})), fraction=0.1)
    number = int(str(caught.value).split("'")[1][1:])
    assert f"line {number + 2} and in {folder}/m.csv line {number + 52}." in str(caught.value)


@pytest.mark.parametrize(
    ("name", "gone"),
    [
        ("u2", {"u2-0", "u2-1", "u2-0_sp0.9", "u2-1_sp0.9"}),
        ("u2-1", {"u2-1", "u2-1_sp0.9"}),
        ("u2-1_sp0.9", {"u2-1_sp0.9"}),
    ],
)
def test_an_excluded_id_takes_along_what_is_cut_from_it(folder, name, gone):
    source = {"path": "one", "window": 0.5, "speeds": [0.9, 1]}
    assert set(ids(**source)) - set(ids(**source, exclude=[name])) == gone


def test_an_exclusion_that_finds_nothing_is_in_doubt(folder):
    assert not table(path="one", exclude=["u0", "u1"]).account.doubts
    assert "none of the ids in `exclude`" in str(table(path="one", exclude=["u1"]).account.doubts)


@pytest.mark.parametrize(
    ("source", "error", "words"),
    [
        ({"fraction": 1e-9}, CorpusError, "Nothing is left .* fraction"),
        ({"exclude": "u0"}, CorpusError, "corpus.train.exclude .*/u0, which is no file.*brackets"),
        ({"fraction": 5}, ConfigError, "1% is 0.01"),
        ({"path": ["one", "one"]}, ConfigError, "corpus.train.path"),
    ],
)
def test_refusals(folder, source, error, words):
    with pytest.raises(error, match=words):
        table(**{"path": "one"} | source)
