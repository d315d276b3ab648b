"""The quick ways to read a listing, each against the plain one."""

import gzip
import json
import tempfile
from copy import deepcopy
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from melmill.corpus import text
from melmill.corpus.lhotse import _Converter
from melmill.corpus.paths import AudioPaths
from melmill.corpus.reading import Reading
from melmill.corpus.usual_cut import usual_cut
from melmill.errors import CorpusError

SPAN = {"start": 0, "duration": 2.5, "channel": 0}
CUT = {"id": "cut", **SPAN, "type": "MonoCut", "custom": {}}
CUT["supervisions"] = [{"id": "said", "recording_id": "r", **SPAN, "speaker": "s", "text": "hi"}]
CUT["recording"] = {"id": "r", "sampling_rate": 16000, "duration": 2.5, "transforms": None}
CUT["recording"]["sources"] = [{"type": "file", "channels": [0], "source": "/none/a.wav"}]
ABSENT = object()
VALUES = [ABSENT, None, True, 0, 1, -1, 0.0, 1.5, 2.50001, 999.9, 1e6, float("nan"), "", "2", "r"]
VALUES += [[], [0], [0, 1], {"a": 1}, "command", [{"name": "Speed", "kwargs": {"factor": 2}}]]
VALUES += [False, -0.0, 10**30, 1e-320, "é\U0001f600\n", "\udcff", {"f": {"storage_type": "shar"}}]
OBJECTS = [(), ("supervisions", 0), ("recording",), ("recording", "sources", 0)]
FIELDS = [(at, key) for at in OBJECTS for key in [*reduce(getitem, at, CUT), "other"]]


def converted(changes):
    """By the shortcut and, if that takes the cut, in full."""
    cut, reading = deepcopy(CUT), Reading(lambda _: None, False)
    for fields, key, value in [(reduce(getitem, at, cut), key, v) for (at, key), v in changes]:
        fields[key] = value
        if value is ABSENT:
            del fields[key]
    paths = AudioPaths("/none/cuts.jsonl", reading)
    quick = usual_cut(line := json.dumps(cut), paths)
    return quick and (repr([quick]), repr(_Converter(paths, reading).cut(json.loads(line))))


def test_a_cut_with_any_one_change_is_read_the_same_or_left_alone():
    taken = list(filter(None, (converted([(field, v)]) for field in FIELDS for v in VALUES)))
    assert len(taken) > 100
    assert [quick for quick, _ in taken] == [full for _, full in taken]


@settings(max_examples=300)
@given(st.lists(st.tuples(st.sampled_from(FIELDS), st.sampled_from(VALUES)), max_size=3))
def test_so_is_one_with_several(changes):
    assert len(set(converted(changes) or [None])) == 1


@given(st.recursive(st.floats() | st.integers() | st.text(), st.lists, max_leaves=5))
def test_and_one_with_any_values_of_its_own(value):
    assert len(set(converted([(((), "custom"), {"own": value})]) or [None])) == 1


def until_trouble(numbered):
    found = []
    try:
        for first, stretch in numbered:
            found += enumerate(stretch.removesuffix("\n").split("\n"), first)
    except CorpusError as error:
        found.append(str(error))
    return found


@given(
    st.lists(st.sampled_from(["a", "é", "\n", "\r\n", "\r", "\u2028", "b" * 5000]), max_size=20),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([bytes, gzip.compress]),
    st.sampled_from([bytes, lambda sound: sound[:-3], lambda sound: sound + b"\xff"]),
    st.sampled_from([1, 7, 6000]),
)
def test_stretches_are_the_lines_and_end_in_the_same_error(pieces, encoding, pack, harm, size):
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        patch.setattr(text, "_STRETCH", size)
        patch.setattr(text, "MAX_LINE", 12_000)
        Path(path := f"{folder}/listing").write_bytes(harm(pack("".join(pieces).encode(encoding))))
        lines = enumerate(text.read_lines(path), 1)
        assert until_trouble(text.read_stretches(path)) == until_trouble(lines)
