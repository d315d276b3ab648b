"""A plan, and a refusal, are the same however the corpus is shared out among processes."""

import gzip
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from melmill.audio import File
from melmill.config import Source
from melmill.config.load import load_settings
from melmill.corpus import text
from melmill.errors import CorpusError
from melmill.workflow.planning import split_table
from melmill.workflow.planning.cutting import _in_pieces, cut_up
from melmill.workflow.planning.planner import Planner
from tests.corpus.listing import json_lines
from tests.store.strategies import UTTERANCES


def planned(output, workers, corpus):
    planner = Planner(
        load_settings({"output": str(output), "corpus": {"train": corpus}, "shard_hours": 0.01}),
        workers,
    )
    planner.commit(on_gpus=False)
    listings = {path.name: path.read_bytes() for path in (output / "state/listings").iterdir()}
    inventory = planner.plan.inventory
    watched = sorted(listings.pop(f"{inventory.watched}.paths").removesuffix(b"\0\n").split(b"\0"))
    return inventory.groups, inventory.filtered, inventory.accounts, listings, watched


@pytest.fixture
def in_small_blocks(monkeypatch):
    def begin():
        monkeypatch.setattr(text, "_STRETCH", 100)
        monkeypatch.setattr(split_table, "_BLOCK_SIZE", 2)

    return begin


@pytest.mark.parametrize("kind", ["folder", "nemo", "table", "named"])
def test_blocks_and_processes_change_nothing(demo, tmp_path, in_small_blocks, kind):
    clips = shutil.copytree(demo / "audio" / "train", tmp_path / "clips")
    files = sorted(path.name for path in clips.iterdir() if path.suffix != ".txt")
    # The base of the relative paths is settled late, and not by the first of them.
    paths = [*(str(clips / file) for file in files), "missing.wav", *files, files[0]]
    entries = [{"id": f"é{n}", "path": path, "text": f"a\n{n}"} for n, path in enumerate(paths)]
    (tmp_path / "nemo").write_text(json_lines(*entries))
    rows = ('{id},{path},"{text}"\n'.format(**entry) for entry in entries)
    (tmp_path / "table").write_text("id,path,text\n" + "".join(rows))
    named = ({"clip": {"at": entry.pop("path")}, "from": 800, **entry} for entry in entries)
    (tmp_path / "named").write_text(json_lines(*named))
    path = clips if kind == "folder" else tmp_path / kind
    corpus = {"path": str(path), "speeds": [0.9, 1.0], "window": 2, "min_duration": 1}
    if kind == "table":
        (tmp_path / "bad").write_text("é1\né7\né12\n")
        corpus |= {"fraction": 0.7, "exclude": str(tmp_path / "bad")}
    if kind == "named":
        columns = {"audio": "clip.at", "start": "from"}
        corpus |= {"columns": columns, "time_unit": "samples", "root": str(clips)}
    whole = planned(tmp_path / "whole", 1, corpus)
    assert len(whole[0]) > 1
    assert whole[1]["train"]
    in_small_blocks()
    assert planned(tmp_path / "shared", 2, corpus) == whole


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('{"path": ', "line 31: not valid JSON"),
        ('{"path": "/b.wav", "duration": "x"}', "line 31: the duration is 'x'"),
        ('{"path": "/40.wav"}', "cut short or damaged after line 60"),
    ],
)
def test_the_first_fault_is_named(tmp_path, in_small_blocks, line, said):
    lines = [f'{{"path": "/{number}.wav"}}' for number in range(60)]
    lines[30] = line
    (path := tmp_path / "m.jsonl.gz").write_bytes(
        gzip.compress("\n".join([*lines, ""]).encode())[:-4]
    )
    in_small_blocks()
    with pytest.raises(CorpusError, match=said):
        planned(tmp_path / "out", 2, str(path))


def test_a_repeated_id_is_named_with_both_lines(tmp_path, in_small_blocks):
    entries = ({"path": f"/{number % 25 if number == 42 else number}.wav"} for number in range(60))
    (path := tmp_path / "m.jsonl").write_text(json_lines(*entries))
    in_small_blocks()
    with pytest.raises(CorpusError, match=r"'17' occurs twice .* line 18 and in .* line 43\."):
        planned(tmp_path / "out", 2, str(path))


@given(UTTERANCES, st.integers(0, 1), st.booleans())
def test_an_utterance_that_stays_whole_takes_a_shortcut(demo, utterance, channel, exists):
    utterance = utterance._replace(
        audio=File(str(demo / "audio/dev/cards-004.flac") * (2 - exists))
    )
    source = Source({}, channel, [1.0])
    assert repr(cut_up([utterance], source, ())) == repr(_in_pieces([utterance], source, ()))
