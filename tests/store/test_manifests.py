import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from melmill.base import sorting
from melmill.store import manifests


def compress(records):
    return manifests.compress("".join(f"{json.dumps(record)}\n" for record in records).encode())


def read(path):
    return [json.loads(line) for line in manifests.read_lines(path)]


def test_parts_read_as_one_manifest(tmp_path):
    records = [{"text": "naïve\n\u2028line"}, {"id": "\udce9"}, {"id": "007"}]
    parts = map(compress, (records[:1], [], records[1:]))
    manifests.write_parts(tmp_path / "cuts.jsonl.gz", parts)
    assert read(tmp_path / "cuts.jsonl.gz") == records


@pytest.mark.parametrize("pile_lines", [100, 10_000])
def test_shuffling_is_seeded_and_thorough(tmp_path, monkeypatch, pile_lines):
    monkeypatch.setattr(manifests, "_PILE_LINES", pile_lines)
    sources = [tmp_path / "a", tmp_path / "b"]
    for source, numbers in zip(sources, (range(1500), range(1500, 2000)), strict=True):
        manifests.write_parts(source, [compress(numbers)])
    for name, seed in (("one", 1), ("again", 1), ("other", 2)):
        manifests.write_shuffled(tmp_path / name, sources, 2000, seed)
    order = read(tmp_path / "one")
    assert sorted(order) == list(range(2000))
    assert abs(np.corrcoef(order, range(2000))[0, 1]) < 0.1
    assert abs(np.corrcoef(order[1:], order[:-1])[0, 1]) < 0.1
    assert (tmp_path / "one").read_bytes() == (tmp_path / "again").read_bytes()
    assert read(tmp_path / "other") != order


@given(st.lists(st.binary(max_size=4).map(lambda line: line.replace(b"\n", b"") + b"\n")))
def test_sorting_on_disk_is_sorting(lines):
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        patch.setattr(sorting, "_RUN_LINES", 3)
        with sorting.sorted_lines(lines, Path(folder)) as in_order:
            next(in_order(), None)  # a pass that is given up
            assert list(in_order()) == sorted(lines)
