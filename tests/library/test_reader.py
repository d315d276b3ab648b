"""The reader gives what the manifests and HDF5 give."""

import json
import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from torch.utils.data import DataLoader

from melmill import FeatureDataset, MelmillError, Reader
from melmill.library import catalog, reader
from tests.harness import Output


@pytest.fixture
def moved(output, tmp_path):
    return Output(shutil.copytree(output.root, tmp_path / "moved"))


def open_files(folder):
    paths = (os.path.realpath(link) for link in Path("/proc/self/fd").iterdir())
    return [path for path in paths if path.startswith(str(folder))]


def assert_reads(found, output, copy, split):
    cuts, features = output.cuts(copy, split), output.features(copy, split)
    assert [example.id for example in found] == list(cuts)
    assert found.lengths.tolist() == [len(matrix) for matrix in features.values()]
    for at, (name, cut) in enumerate(cuts.items()):
        (supervision,) = cut["supervisions"]
        for example in found[at], found[name], found[np.int64(at - len(cuts))]:
            assert (example.id, example.text) == (name, supervision["text"])
            assert example.speaker == supervision.get("speaker")
            np.testing.assert_array_equal(example.features, features[name], strict=True)
        assert found.features(name).shape[1] == found.dim


@pytest.mark.parametrize("copy", ["raw", "normalized"])
def test_by_position_and_by_id(output, unusual_output, copy):
    for source, split in (output, "train"), (output, "dev"), (unusual_output, "train"):
        assert_reads(Reader(source.root, split, copy), source, copy, split)


def test_ids_whose_hashes_collide(output, monkeypatch):
    monkeypatch.setattr(catalog, "_hash", len)
    assert_reads(Reader(output.root), output, "normalized", "train")
    assert "cards-999" not in Reader(output.root)


def test_a_moved_output_is_read_where_it_lies(output, moved, monkeypatch):
    shutil.rmtree(moved.root / "raw")
    monkeypatch.chdir(moved.root.parent)
    found = Reader("moved")
    monkeypatch.chdir(moved.root)
    assert_reads(pickle.loads(pickle.dumps(found)), output, "normalized", "train")
    assert not open_files(moved.root)
    found[0]
    assert len(open_files(moved.root)) == 2


def test_threads_share_a_bounded_number_of_files(moved, monkeypatch):
    monkeypatch.setattr(reader, "OPEN_FILES", 2)
    found = Reader(moved.root)
    expected = list(found)
    assert len(moved.plan.shards_of("train")) > 1
    assert len(open_files(moved.root)) == 2
    positions = np.random.default_rng(0).integers(len(found), size=500)
    with ThreadPoolExecutor(4) as threads:
        for at, example in zip(positions, threads.map(found.__getitem__, positions), strict=True):
            assert example.id == expected[at].id
            assert np.array_equal(example.features, expected[at].features)
    assert len(open_files(moved.root)) == 2


@pytest.mark.parametrize(("start", "workers"), [("fork", 2), ("spawn", 1)])
def test_dataloader_workers(output, start, workers):
    dataset, expected = FeatureDataset(output.root), output.features("normalized")
    dataset[0]  # so that there are open files to inherit
    options = {"num_workers": workers, "multiprocessing_context": start}
    for batch in DataLoader(dataset, 3, shuffle=True, collate_fn=dataset.collate, **options):
        assert batch["texts"] == [dataset[name].text for name in batch["ids"]]
        for name, padded, n in zip(batch["ids"], batch["features"], batch["lengths"], strict=True):
            assert np.array_equal(padded[:n], expected.pop(name))
            assert not padded[n:].any()
    assert not expected


def test_what_is_not_there_is_refused(unusual_output, tmp_path):
    root = unusual_output.root
    with pytest.raises(KeyError, match=r"'cards-000' is not in .*rejected\.tsv"):
        Reader(root)["cards-000"]
    with pytest.raises(IndexError, match="no position 4 among the 4"):
        Reader(root)[4]
    with pytest.raises(MelmillError, match=r"no split 'test'. Choose from: \['train'\]"):
        Reader(root, "test")
    with pytest.raises(MelmillError, match="no 'cooked' features"):
        Reader(root, copy="cooked")
    with pytest.raises(MelmillError, match="is no melmill output"):
        Reader(tmp_path)


def later_format(path):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))


def shorten(path):
    os.truncate(path, path.stat().st_size // 3)


@pytest.mark.parametrize(
    ("files", "harm", "message"),
    [
        ("state/plan.json", later_format, "format version 99.*Upgrade melmill"),
        ("state/receipts/verdict/*", Path.unlink, "is unfinished"),
        ("state/receipts/normalize/*", Path.unlink, r"\.h5 is unfinished or damaged"),
        ("normalized/shards/*.h5", Path.unlink, r"\.h5 is missing"),
        ("normalized/shards/*.h5", shorten, r"\.h5 has \d+ bytes, not"),
        ("normalized/shards/*.npz", Path.unlink, r"\.npz is missing"),
        ("state/listings/*.jsonl", shorten, r"\.jsonl has \d+ lines"),
    ],
)
def test_an_unfinished_or_damaged_output_is_refused(moved, files, harm, message):
    for path in moved.root.glob(files):
        harm(path)
    with pytest.raises(MelmillError, match=message):
        Reader(moved.root)[0]
