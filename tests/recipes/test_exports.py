"""The exports: what Kaldi and Lhotse read in them, and what a change costs."""

import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from melmill.errors import MelmillError
from melmill.store.layout import Layout
from melmill.store.superseded import superseded
from melmill.store.verify import problems
from melmill.workflow.driver.disk import needs
from tests.features.checks import assert_same_bits, assert_within
from tests.harness import mill, snakemake
from tests.recipes.kaldi_recipe import assert_valid_data_directory, table
from tests.recipes.material import load

BOTH = {"export": ["kaldi", "lilcom"], "shard_hours": 0.0025}
COPIES = "raw", "normalized"


def exported(output):

    files = (path for path in (output.root / "export").rglob("*") if path.is_file())
    return {str(file.relative_to(output.root)): file.read_bytes() for file in files}


def export_jobs(output):
    return Counter(rule for rule in output.ran if rule.startswith("ex"))


@pytest.fixture(scope="module")
def output(recipe, tmp_path_factory):
    root = tmp_path_factory.mktemp("exports") / "with spaces"
    return mill(root, corpus=recipe.data, deltas={"order": 1}, **BOTH)


@pytest.fixture
def moved(recipe, output, tmp_path):
    """Runs on a copy of the output, with a corpus that the test may edit."""
    shutil.copytree(output.root, tmp_path / "out")
    shutil.copytree(recipe.data, tmp_path / "data")
    config = {"corpus": tmp_path / "data", "deltas": {"order": 1}, **BOTH}
    return lambda **changes: mill(tmp_path / "out", **config | changes)


@pytest.mark.parametrize("copy", COPIES)
def test_kaldi_reads_the_data_directory(recipe, output, copy):
    folder, ours = output.root / "export/kaldi" / copy / "train", output.features(copy)
    assert_valid_data_directory(folder)
    for name in ("utt2spk", "spk2utt", "text"):
        assert (folder / name).read_text() == (recipe.data / name).read_text()
    theirs = recipe.matrices("copy-feats scp:feats.scp ark:-", folder)
    assert theirs.keys() == ours.keys()
    for name in ours:
        assert_same_bits(theirs[name], ours[name])
    lengths = recipe.run("feat-to-len scp:feats.scp ark,t:-", folder)
    assert lengths.split() == (folder / "utt2num_frames").read_bytes().split()
    durations = {name: str(cut["duration"]) for name, cut in output.cuts(copy).items()}
    assert table(folder / "utt2dur") == durations
    assert (folder / "frame_shift").read_text() == "0.01\n"


def test_cmvn_scp_normalizes_raw_features_and_leaves_normalized_ones(recipe, output):
    raw, normalized = (output.root / "export/kaldi" / copy / "train" for copy in COPIES)
    theirs = recipe.matrices("compute-cmvn-stats --spk2utt=ark:spk2utt scp:feats.scp ark:-", raw)
    ours = recipe.matrices("cat cmvn.ark", raw)
    for speaker in ("ann", "bob"):
        np.testing.assert_allclose(ours[speaker], theirs[speaker], rtol=1e-6)
    command = "apply-cmvn --norm-vars --utt2spk=ark:utt2spk scp:cmvn.scp scp:feats.scp ark:-"
    again = recipe.matrices(command, normalized)
    for name, features in output.features("normalized").items():
        assert_same_bits(again[name], features)


@pytest.mark.parametrize("copy", COPIES)
def test_lhotse_reads_lilcom_at_under_a_third_of_the_size(output, copy):
    layout, exact = output.plan.layout, output.features(copy)
    cuts = load(layout.manifest(copy, "corpus", "train", "lilcom"))
    assert sorted(cuts.ids) == sorted(exact)
    for cut in cuts:
        assert_within(cut.load_features(), exact[cut.id], 2**-6 + 1e-5)
    size = sum(
        layout.archive("lilcom", s.name(copy), "lca").stat().st_size for s in output.plan.shards
    )
    assert size < sum(features.nbytes for features in exact.values()) / 3


def awkward(folder, audio, rows):
    lines = ["id,speaker,text,path", *(f'"{n}","{s}","{t}",{p or audio}' for n, s, t, p in rows)]
    (folder / "corpus.csv").write_text("\n".join(lines))
    return {"corpus": folder / "corpus.csv", "max_rejected": 0.5, **BOTH}


def test_awkward_ids_long_utterances_rejections_and_float16(recipe, librispeech, tmp_path):
    rows = [("z é\u00a0/1", "a b", "two\n lines", ""), ("m", "b", "", ""), ("y", "", "t", "")]
    config = awkward(tmp_path, librispeech[-1], [*rows, ("gone", "c", "t", "gone.wav")])
    config |= {"storage": {"dtype": "float16"}, "keep_raw": False}
    output = mill(tmp_path / "out", threads=2, **config)
    folder, stored = output.root / "export/kaldi/normalized/train", output.features("normalized")
    assert_valid_data_directory(folder)
    assert table(folder / "text") == {"a%20b-z%20é%C2%A0/1": "two lines", "b-m": "", "y-y": "t"}
    theirs = recipe.matrices("copy-feats scp:feats.scp ark:-", folder)
    assert_same_bits(theirs["b-m"], stored["m"].astype(np.float32))
    assert {path.name for path in output.root.glob("export/*/*")} == {"normalized", "shards"}

    cut = load(output.root / "export/lilcom/normalized/corpus_cuts_train.jsonl.gz")["m"]
    across_chunks = cut.truncate(offset=4, duration=7).load_features()
    assert_within(across_chunks, stored["m"][400:1100], 2**-6 + 1e-5)


def test_speakers_that_share_a_prefix_and_ids_that_collide(librispeech, tmp_path):
    config = awkward(tmp_path, librispeech[0], [("x", "a", "", ""), ("w", "a-b", "", "")])
    folder = mill(tmp_path / "out", **config).root / "export/kaldi/raw/train"
    assert_valid_data_directory(folder)
    assert list(table(folder / "utt2spk")) == ["a!x", "a-b!w"]
    awkward(tmp_path, librispeech[0], [("x y", "a", "", ""), ("x%20y", "a", "", "")])
    with pytest.raises(MelmillError, match="split 'train', Kaldi cannot keep 'a!x%20y' before"):
        mill(tmp_path / "out", **config)


def test_moving_and_editing_rewrite_only_the_lists(moved, tmp_path):
    assert export_jobs(moved()) == {"export_kaldi": 1, "export_lilcom": 1}
    text = tmp_path / "data" / "text"
    text.write_text(text.read_text().replace("TURN", "TERN"))
    output = moved()
    assert export_jobs(output) == {"export_kaldi": 1, "export_lilcom": 1}
    folder = output.root / "export/kaldi/raw/train"
    assert (folder / "text").read_text() == text.read_text()
    places = table(folder / "feats.scp").values()
    assert {place.startswith(str(tmp_path)) for place in places} == {True}
    cuts = load(output.root / "export/lilcom/raw/corpus_cuts_train.jsonl.gz")
    assert all(cut.features.storage_path.startswith(str(tmp_path)) for cut in cuts)
    assert moved().ran == []


def test_verify_finds_damage_and_a_rerun_restores_the_bytes(moved):
    output = moved()
    before = exported(output)
    patterns = "kaldi/shards/*.ark", "lilcom/shards/*.lca", "kaldi/raw/train/feats.scp"
    damaged = [next(output.root.glob(f"export/{pattern}")) for pattern in patterns]
    for file in damaged:
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 1
        file.write_bytes(content)
    found = sorted(problems(output.plan, 1))
    assert found == sorted(f"{file} differs from what was written" for file in damaged)
    assert export_jobs(moved()) == {"export_ark": 1, "export_lca": 1, "export_kaldi": 1}
    assert exported(output) == before


def test_a_damaged_shard_is_not_exported(moved):
    plan = moved().plan
    name = plan.shards[0].raw
    with plan.layout.shard("raw", name).open("r+b") as file:
        file.seek(20_000)
        file.write(bytes(100))
    plan.layout.archive("kaldi", name, "ark").unlink()
    with pytest.raises(MelmillError, match=f"{name}.h5 differs from what was written"):
        moved()
    assert not plan.layout.archive("kaldi", name, "ark").exists()


def test_a_dropped_export_is_withdrawn_and_cleaned(moved):
    assert not [path for path in superseded(moved().plan) if "export" in path.parts]
    output = moved(export=["lilcom"])
    for path in superseded(output.plan):
        path.unlink()
    assert {name.split("/")[1] for name in exported(output)} == {"lilcom"}
    assert not list(problems(output.plan, 1))


@pytest.mark.parametrize("export", BOTH["export"])
def test_the_disk_estimate_covers_the_export(output, tmp_path, export):
    def needed(*exports):
        settings = replace(output.plan.settings, export=list(exports))
        return needs(replace(output.plan, layout=Layout(tmp_path), settings=settings)).total()

    size = sum(len(content) for name, content in exported(output).items() if export in name)
    assert size <= needed(export) - needed() <= 2 * size


def test_through_snakemake(recipe, output, tmp_path):
    shutil.copytree(output.root, tmp_path / "results")
    for file in tmp_path.glob(f"results/export/*/shards/{output.plan.shards[0].normalized}.keys"):
        file.unlink()
    config = {"corpus": recipe.data, "deltas": {"order": 1}, "shuffled": {"all": ["train"]}, **BOTH}
    again = snakemake(tmp_path, config)
    assert export_jobs(again) == Counter(
        export_ark=1, export_lca=1, export_kaldi=1, export_lilcom=1
    )
    archives = {name: content for name, content in exported(output).items() if "/shards/" in name}
    assert archives.items() <= exported(again).items()
