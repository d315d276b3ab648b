"""The example configs against the steps of icefall's recipes carried out by Lhotse."""

import shutil
from contextlib import chdir

import lhotse
import numpy as np
import pytest
import yaml
from lhotse import CutSet, Recording, RecordingSet, SupervisionSegment, SupervisionSet
from lhotse.dataset import CutMix, K2SpeechRecognitionDataset

from tests import manual
from tests.features.checks import assert_within
from tests.harness import ROOT, mill
from tests.recipes.material import assert_features_of, assert_same_cut, joined, load


class Recipe:
    """A recipe's folder, in which the example's relative paths lead to small corpora."""

    def __init__(self, name, folder):
        self.config = yaml.safe_load((ROOT / "config" / "examples" / f"{name}.yaml").read_text())
        self.folder, self.splits, self.theirs = folder, list(self.config["corpus"]), {}
        (folder / "data" / "manifests").mkdir(parents=True, exist_ok=True)

    def prepare(self, split, files, supervisions=None):
        manifests = {"recordings": RecordingSet.from_recordings(map(Recording.from_file, files))}
        if supervisions:
            manifests["supervisions"] = SupervisionSet.from_segments(supervisions)
        for kind, manifest in manifests.items():
            name = f"{self.config['name']}_{kind}_{split}.jsonl.gz"
            manifest.to_file(self.folder / "data" / "manifests" / name)
        cuts = CutSet.from_manifests(**manifests)
        if "train" in split:
            cuts = cuts + cuts.perturb_speed(0.9) + cuts.perturb_speed(1.1)
        self.theirs[split] = cuts.to_eager()

    def run(self):
        """In float32, so that no rounding hides a difference. lilcom is then an export."""
        config = self.config | {"storage": {}, "export": ["lilcom"]}
        with chdir(self.folder):
            self.output = mill(**config | {"output": self.folder / self.config["output"]})
        return self

    def ours(self, split):
        return load(self.output.manifest("raw", split))


def said(name, recording, start, duration):
    labels = {"text": f"words of {name}", "language": "English", "speaker": recording[:4]}
    return SupervisionSegment(name, recording, start, duration, **labels)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("recipe")


@pytest.fixture(scope="module")
def libri(folder, librispeech):
    recipe = Recipe("librispeech", folder)
    for at, split in enumerate(recipe.splits):
        files = librispeech[2 * at : 2 * at + 2]
        labels = [said(f.stem, f.stem, 0, Recording.from_file(f).duration) for f in files]
        recipe.prepare(split, files, labels)
    return recipe.run()


@pytest.fixture(scope="module")
def tedlium(folder, librispeech):
    recipe = Recipe("tedlium", folder)
    for at, split in enumerate(recipe.splits):
        talk = recipe.folder / f"Talk_{at}.wav"  # Lhotse needs sph2pipe for the real format
        bounds = joined(talk, librispeech[4 * at : 4 * at + 4])
        # Hundredths of a second, as in TED-LIUM. One follows on, one overlaps, one ends the talk.
        a, b, c = (round(bound, 2) for bound in bounds[1:4])
        spans = [(0.21, a), (a, b), (b - 0.3, c - 0.17), (c, bounds[4])]
        labels = [
            said(f"{talk.stem}-{n}", talk.stem, round(start, 2), round(end - start, 8))
            for n, (start, end) in enumerate(spans)
        ]
        recipe.prepare(split, [talk], labels)
    return recipe.run()


@pytest.fixture(scope="module")
def musan(folder, librispeech):
    recipe = Recipe("musan", folder)
    lengths = {"music": [15, 20], "speech": [15 + 1 / 16000], "noise": [3, 7.3]}
    for at, (split, seconds) in enumerate(lengths.items()):
        files = [recipe.folder / f"{split}-{n}.wav" for n in range(len(seconds))]
        for file, length in zip(files, seconds, strict=True):
            joined(file, librispeech[::-1][3 * at : 3 * at + 3], length)
        recipe.prepare(split, files)
    return recipe.run()


def test_librispeech(libri):
    assert libri.theirs
    for split, cuts in libri.theirs.items():
        ours = libri.ours(split)
        assert sorted(ours.ids) == sorted(cut.recording_id for cut in cuts)
        for theirs in cuts:
            assert_same_cut(ours[theirs.recording_id], theirs)
            assert_features_of(theirs.load_audio(), ours[theirs.recording_id])
    suffixes = {name.partition("_")[2] for name in libri.ours("train-clean-100").ids}
    assert suffixes == {"", "sp0.9", "sp1.1"}


def test_librispeechs_shuffled_manifest(libri):
    in_order = [cut for split in libri.splits[:3] for cut in libri.ours(split)]
    shuffled = list(libri.ours("train-all-shuf"))
    assert shuffled != in_order
    assert {cut.id: cut for cut in shuffled} == {cut.id: cut for cut in in_order}
    assert libri.output.manifest("raw", "dev-clean").name == "librispeech_cuts_dev-clean.jsonl.gz"


def test_tedlium_is_lhotse_cutting_first(tedlium):
    assert "train" in tedlium.theirs
    for split, talks in tedlium.theirs.items():
        ours = tedlium.ours(split)
        plain = talks.filter(lambda talk: "_sp" not in talk.id)
        cuts = plain.trim_to_supervisions(keep_overlapping=False).to_eager()
        if split == "train":
            cuts = (cuts + cuts.perturb_speed(0.9) + cuts.perturb_speed(1.1)).to_eager()
        assert sorted(ours.ids) == sorted(cuts.ids)
        for theirs in cuts:
            assert_same_cut(ours[theirs.id], theirs)
            assert_features_of(theirs.load_audio(), ours[theirs.id])
        assert tedlium.output.report["splits"][split]["clamped"] == 0


def test_tedliums_recipe_extracts_first_which_moves_edges_and_the_grid(tedlium, tmp_path):
    talks = tedlium.theirs["train"].compute_and_store_features(
        lhotse.Fbank(), tmp_path / "talks", storage_type=lhotse.NumpyFilesWriter
    )
    cuts = talks.trim_to_supervisions(keep_overlapping=False).to_eager()
    ours = tedlium.ours("train")
    assert sorted(ours.ids) == sorted(cuts.ids)
    for theirs in cuts:
        mine = ours[theirs.id]
        assert mine.num_samples == theirs.num_samples
        assert mine.num_frames == theirs.num_frames
        difference = np.abs(mine.load_features() - theirs.load_features())
        if "_sp" in theirs.id:  # the talk's frames start up to half a hop from the segment's
            assert difference.mean() < 0.7
        else:
            assert difference[1:-1].max() < 5e-3
            assert difference[0].max() > 0.1


def test_musan(musan):
    windows = [cuts.cut_into_windows(10.0) for cuts in musan.theirs.values()]
    cuts = [cut for part in windows for cut in part if cut.duration > 5]
    names = [f"{cut.recording_id}-{cut.id.rpartition('-')[2]}" for cut in cuts]
    ours = musan.ours("all")
    assert sorted(ours.ids) == sorted(names)
    for name, theirs in zip(names, cuts, strict=True):
        assert_same_cut(ours[name], theirs)
        assert_features_of(theirs.load_audio(), ours[name])
    splits = musan.output.report["splits"].values()
    assert [(s["filtered"], s["rejected"]) for s in splits] == [(1, 0), (0, 0), (1, 0)]


def test_the_manuals_commands_put_manifests_where_icefall_looks(libri, musan, tmp_path):
    folder = shutil.copytree(ROOT / "config/examples", tmp_path / "recipe")
    shutil.copytree(libri.folder / "data/manifests", folder / "data/manifests")
    for command in manual.commands(ROOT / "docs/icefall.md"):
        manual.run(command, folder)
    for name in ("librispeech_cuts_train-all-shuf", "musan_cuts"):
        cut = load(folder / f"data/fbank/{name}.jsonl.gz")[0]
        assert cut.load_features().shape == (cut.num_frames, 80)
        assert cut.features.storage_type == "lilcom_chunky"


def test_cutmix_gives_what_it_gives_on_lhotses_features(libri, musan, tmp_path):
    def mixed(speech, noise):
        mixer = CutMix(noise, p=1, snr=(10, 20), preserve_id=True, seed=0)
        return K2SpeechRecognitionDataset(cut_transforms=[mixer])[speech]["inputs"].numpy()

    def by_lhotse(cuts):
        store = tmp_path / str(len(list(tmp_path.iterdir())))
        writer = lhotse.NumpyFilesWriter
        return cuts.compute_and_store_features(lhotse.Fbank(), store, storage_type=writer)

    def compressed(recipe, split):
        plan = recipe.output.plan
        return load(plan.layout.manifest("raw", plan.settings.name, split, "lilcom"))

    speech, noise = libri.ours("train-clean-100"), musan.ours("all")
    theirs = mixed(by_lhotse(speech), by_lhotse(noise))
    assert np.abs(K2SpeechRecognitionDataset()[speech]["inputs"].numpy() - theirs).mean() > 0.1
    assert_within(mixed(speech, noise), theirs, 5e-3)
    ours = mixed(compressed(libri, "train-clean-100"), compressed(musan, "all"))
    assert_within(ours, theirs, 5e-3 + 2**-6)
