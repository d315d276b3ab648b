"""Objects that the release saved, as they lie in users' checkpoints."""

import pickle

import numpy as np
import pytest
import torch

import melmill
from tests.release import bounds, recipe
from tests.release.recipe import DATA


def unpickled(name):
    return pickle.loads((DATA / f"{name}.pickle").read_bytes())


@pytest.fixture(scope="module")
def results():
    """What the objects gave before they were saved."""
    with np.load(DATA / "results.npz") as stored:
        return dict(stored)


def test_fbank(results):
    fbank, expected = unpickled("Fbank"), results["fbank"]
    assert fbank.options == melmill.Fbank(**recipe.FBANK).options
    for found in (
        fbank(recipe.speech(), ids=["a"]).values[0],
        fbank.stream(id="a").push(recipe.speech()),
    ):
        bounds.assert_within(found.numpy(), expected, bounds.log_mel(expected))


def test_online_cmvn(results):
    found = unpickled("OnlineCmvn")(torch.from_numpy(results["fbank"])).values[0]
    bounds.assert_within(found.numpy(), results["normalized"], bounds.CMVN)


def test_cmvn_state(results, tmp_path):
    state = melmill.CmvnState.load(DATA / "speaker.state")
    stream = melmill.OnlineCmvn(state.global_stats, **recipe.CMVN).stream(state)
    found = stream.push(torch.from_numpy(results["fbank"]))
    bounds.assert_within(found.numpy(), results["normalized_next"], bounds.CMVN)
    state.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (DATA / "speaker.state").read_bytes()


@pytest.mark.parametrize("form", ["pickle", "yaml"])
def test_lhotse_extractor(results, form):
    if form == "yaml":
        extractor = melmill.LhotseExtractor.from_yaml(DATA / "LhotseExtractor.yaml")
    else:
        extractor = unpickled("LhotseExtractor")
    fresh, expected = melmill.Fbank(**recipe.EXTRACTOR), results["extracted"]
    assert extractor.to_dict() == melmill.LhotseExtractor(fresh).to_dict()
    found = extractor.extract(recipe.speech().numpy(), 16000)
    bounds.assert_within(found, expected, bounds.log_mel(expected))


def test_feature_dataset(released, monkeypatch):
    # It holds absolute paths. Relative ones of the same length leave the pickle well formed.
    home = bytes(recipe.HOME)
    saved = (DATA / "FeatureDataset.pickle").read_bytes().replace(home, b".".ljust(len(home), b"/"))
    monkeypatch.chdir(released)
    dataset, reader = pickle.loads(saved), melmill.Reader(released / "usual")
    assert len(dataset) == len(reader) == len(recipe.RECORDINGS)
    for position, expected in enumerate(reader):
        for found in dataset[position], dataset[expected.id]:
            np.testing.assert_equal(found._replace(features=found.features.numpy()), expected)
