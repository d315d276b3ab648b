"""In Lhotse's batches, each cut gets the features that it gets alone."""

import pickle

import lhotse
import numpy as np
import pytest
import torch
from lhotse.dataset import K2SpeechRecognitionDataset, OnTheFlyFeatures, SimpleCutSampler
from lhotse.features import FeatureExtractor, NumpyHdf5Writer
from torch.utils.data import DataLoader

from melmill import Fbank, LhotseExtractor, MelmillError, Mfcc, WhisperLogMel
from tests.features.checks import assert_within, log_mel_allowance


@pytest.fixture(scope="module")
def cuts(output):
    return lhotse.load_manifest(output.manifest()).drop_features().to_eager()


@pytest.fixture(scope="module")
def alone(cuts):
    return {cut.id: Fbank()(torch.from_numpy(cut.load_audio())).values[0].numpy() for cut in cuts}


@pytest.mark.parametrize("in_batches", [True, False])
def test_on_the_fly_in_a_worker(cuts, alone, in_batches):
    extractor = pickle.loads(pickle.dumps(LhotseExtractor()))
    strategy = OnTheFlyFeatures(extractor, use_batch_extract=in_batches)
    dataset = K2SpeechRecognitionDataset(input_strategy=strategy, return_cuts=True)
    (batch,) = DataLoader(dataset, None, sampler=SimpleCutSampler(cuts, max_cuts=9), num_workers=1)
    rows = batch["inputs"], batch["supervisions"]["cut"], batch["supervisions"]["num_frames"]
    assert len(rows[1]) == len(cuts)
    for padded, cut, frames in zip(*rows, strict=True):
        assert np.array_equal(padded[:frames], alone[cut.id])


@pytest.mark.parametrize("collate", [True, False])
@pytest.mark.parametrize("where", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_stored_in_batches(cuts, tmp_path, where, collate):
    extractor = LhotseExtractor(device=where)
    stored = cuts.compute_and_store_features_batch(
        extractor, tmp_path / "feats", num_workers=0, collate=collate, storage_type=NumpyHdf5Writer
    )
    assert len(stored) == len(cuts)
    for cut in stored:
        assert np.array_equal(cut.load_features(), extractor.extract(cut.load_audio(), 16000))
        assert cut.features.type == "kaldi-fbank"
    noisy = stored[0].mix(stored[1], snr=10)
    assert noisy.load_features().shape == (noisy.num_frames, 80)


def test_it_stands_in_for_lhotses_fbank(cuts, alone):
    ours, theirs, cut = LhotseExtractor(), lhotse.Fbank(), cuts[0]
    a, b = cut.compute_features(ours), alone[cut.id][::-1]
    assert_within(a, cut.compute_features(theirs), 2 * log_mel_allowance(a))
    assert (ours.frame_shift, ours.feature_dim(16000)) == (theirs.frame_shift, 80)
    assert np.array_equal(ours.mix(a, b, 0.5), theirs.mix(a, b, 0.5))
    assert np.array_equal(ours.scale(a, 0.5), theirs.scale(a, 0.5))
    assert ours.compute_energy(a) == theirs.compute_energy(a)


@pytest.mark.parametrize(
    "features",
    [
        Mfcc("kaldi", snip_edges=False, num_ceps=9),
        Fbank(use_log_fbank=False, dtype=torch.float16),
        WhisperLogMel(num_mel_bins=128),
    ],
)
def test_other_features_survive_yaml_and_refuse_to_mix(features, speech, tmp_path):
    audio = speech[9000:12000] / 32768
    LhotseExtractor(features).to_yaml(tmp_path / "extractor.yaml")
    restored = FeatureExtractor.from_yaml(tmp_path / "extractor.yaml")
    assert restored.to_dict() == LhotseExtractor(features).to_dict()
    values = restored.extract(audio, 16000)
    assert torch.equal(values, features(audio).values[0].float())
    with pytest.raises(ValueError, match="undefined"):
        restored.mix(values, values, 1)


def test_misuse_is_refused():
    with pytest.raises(MelmillError, match="snip_edges"):
        LhotseExtractor(Fbank("kaldi"))
    with pytest.raises(MelmillError, match="Expected melmill's Fbank"):
        LhotseExtractor(lhotse.Fbank())
    with pytest.raises(MelmillError, match="at 8000 Hz"):
        LhotseExtractor().extract(np.zeros(800), 8000)
    with pytest.raises(MelmillError, match="one channel"):
        LhotseExtractor().extract(np.zeros((2, 800)), 16000)
    with pytest.raises(MelmillError, match="within its item"):
        LhotseExtractor().extract_batch(torch.zeros(1, 800), 16000, [801])
