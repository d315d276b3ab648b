"""The release's outputs, in the hands of a user who has upgraded and moved them and their audio."""

import json
import subprocess
import sys

import lhotse
import numpy as np
import pytest

import melmill
from tests.harness import Output, mill, snakemake
from tests.release import bounds, recipe
from tests.release.interface import command

FRAMES = {"austen-0880": 299, "cards-001": 110, "cards-003": 154}
COPIES = {
    "usual": {"raw": (80, "float32"), "normalized": (80, "float32")},
    "compact": {"normalized": (240, "float16")},
    "whisper": {"raw": (80, "float32")},
}
every_output = pytest.mark.parametrize("name", recipe.CONFIGS)


@pytest.fixture
def old(released, name):
    return Output(released / name)


@pytest.fixture
def config(tmp_path, name):
    return {"corpus": recipe.copy_audio(tmp_path / "audio")} | recipe.CONFIGS[name]


def read(output, copy):
    return {example.id: example.features for example in melmill.Reader(output.root, copy=copy)}


def shard_files(output, copy="*"):
    """With what would show that one has been written again."""
    paths = list(output.root.glob(f"{copy}/shards/*"))
    assert paths
    return {str(p.relative_to(output.root)): (p.stat().st_ino, p.read_bytes()) for p in paths}


def indexes(output):
    """Each as its arrays' bytes and its `about`, less the version of melmill."""
    found = []
    for path in sorted(output.root.glob("*/shards/*.npz")):
        with np.load(path) as index:
            members = {name: (array.dtype, array.tobytes()) for name, array in index.items()}
        members["about"] = json.loads(members["about"][1])
        del members["about"]["provenance"]["versions"]["melmill"]
        found.append(members)
    assert found
    return found


@every_output
def test_it_reads_as_it_lies(old, name):
    for copy, (dim, dtype) in COPIES[name].items():
        reader = melmill.Reader(old.root, copy=copy)
        found = {example.id: (example.features.shape, example.features.dtype) for example in reader}
        assert found == {key: ((frames, dim), dtype) for key, frames in FRAMES.items()}
        assert reader["cards-001"].text == "ten of clubs"


@every_output
def test_verify_finds_only_that_it_was_moved(old):
    verify = [sys.executable, "-m", "melmill", "verify", old.root]
    (problem,) = subprocess.run(verify, capture_output=True, text=True).stdout.splitlines()
    assert "has been moved" in problem


@every_output
def test_a_rerun_redoes_no_shard_and_then_lhotse_reads_it(old, config, name):
    before, stored = shard_files(old), {copy: read(old, copy) for copy in COPIES[name]}
    assert not {"extract", "normalize"} & set(mill(old.root, **config).ran)
    assert shard_files(old) == before
    assert "is sound" in command("verify", old.root)
    assert mill(old.root, **config).ran == []
    for copy, expected in stored.items():
        cuts = lhotse.load_manifest(old.manifest(copy))
        lhotse.validate(cuts, read_data=True)
        np.testing.assert_equal({cut.id: cut.load_features() for cut in cuts}, expected)


@pytest.mark.parametrize("name", ["usual"])
def test_snakemake_redoes_no_shard_either(tmp_path, old, config):
    before = shard_files(old)
    again = snakemake(tmp_path, config | {"output": old.root})
    assert "publish_raw" in again.ran
    assert not {"extract", "normalize"} & set(again.ran)
    assert shard_files(old) == before


@every_output
def test_it_grows_by_one_shard(old, config, name):
    before = shard_files(old, "raw")
    recipe.copy_audio(config["corpus"], ["dev/cards-004.flac"])
    grown = mill(old.root, **config)
    assert grown.ran.count("extract") == 1
    assert before.items() < shard_files(grown, "raw").items()
    assert "is sound" in command("verify", grown.root)
    for copy in COPIES[name]:
        assert list(read(grown, copy)) == list(grown.cuts(copy)) == [*FRAMES, "cards-004"]


@every_output
def test_a_fresh_run_gives_the_same_shards(tmp_path, released, old, config, name):
    fresh = mill(tmp_path / "fresh", **config)
    assert shard_files(fresh).keys() == shard_files(old).keys()

    log_mel = read(Output(released / "usual"), "raw")
    for copy in COPIES[name]:
        found = read(fresh, copy)
        for key, expected in read(old, copy).items():
            if copy == "raw":
                bound = (bounds.whisper if name == "whisper" else bounds.log_mel)(expected)
            else:
                bound = normalized_bound(log_mel.values(), expected)
            bounds.assert_within(found[key], expected, bound)

    if is_made_alike(fresh, old):
        assert indexes(fresh) == indexes(old)
        assert shards_and_statistics(fresh) == shards_and_statistics(old)


def normalized_bound(log_mel, normalized):
    """A value and its mean may each be off by as much as any raw value in their bin."""
    raw, dtype = np.concatenate(list(log_mel)), normalized.dtype
    in_bin = (bounds.log_mel(raw) + np.spacing(np.abs(raw).astype(dtype))).max(axis=0)
    in_column = np.resize(2 * in_bin, normalized.shape[1])
    return in_column + bounds.CMVN + np.spacing(np.abs(normalized))


def is_made_alike(fresh, old):
    ours, theirs = (indexes(output)[0]["about"]["provenance"] for output in (fresh, old))
    processor = (recipe.DATA / "processor.txt").read_text().strip()
    libraries = all(ours["versions"].get(name) == v for name, v in theirs["versions"].items())
    return libraries and processor == recipe.processor_kind()


def shards_and_statistics(output):
    digests = output.digests().items()
    return {path: d for path, d in digests if path.endswith(".h5") or path.startswith("cmvn/")}
