"""The recipes of docs/training.md, and the normalization of any output."""

import pickle
import shutil
from functools import partial

import lhotse
import numpy as np
import pytest
import torch
from lhotse.dataset import CutConcatenate, CutMix, GlobalMVN, K2SpeechRecognitionDataset

from melmill import FeatureDataset, MelmillError, Normalization, OnlineCmvn
from tests.harness import mill


def cuts_of(output, copy, split="train"):
    return lhotse.load_manifest(output.manifest(copy, split))


def batch_of(cuts, **transforms):
    """The inputs, and each supervision's frames within them by its id."""
    batch = K2SpeechRecognitionDataset(return_cuts=True, **transforms)[cuts]
    inputs, said = batch["inputs"], batch["supervisions"]
    ids = [own.id for cut in {c.id: c for c in said["cut"]}.values() for own in cut.supervisions]
    places = zip(ids, said["sequence_idx"], said["start_frame"], said["num_frames"], strict=True)
    return inputs, {name: inputs[at, first : first + count] for name, at, first, count in places}


def assert_stored_and_otherwise_zero(inputs, found, output):
    stored = output.features("normalized")
    np.testing.assert_equal({name: own.numpy() for name, own in found.items()}, stored)
    assert inputs.count_nonzero() == sum(map(np.count_nonzero, stored.values())) < inputs.numel()


@pytest.mark.parametrize("kind", [OnlineCmvn.from_output, Normalization])
def test_the_raw_copy_with_a_transform_gives_the_normalized_one(output, kind):
    transform = pickle.loads(pickle.dumps(kind(output.root)))
    found = batch_of(cuts_of(output, "raw"), input_transforms=[transform])
    assert_stored_and_otherwise_zero(*found, output)


def test_silence_that_looks_like_padding_is_refused(tmp_path, demo):
    config = {"features": {"preset": "espnet"}, "cmvn": {"mode": "global"}}
    output = mill(tmp_path, corpus=demo / "audio/dev", **config)
    with pytest.raises(MelmillError, match="cannot be told from Lhotse's padding"):
        batch_of(cuts_of(output, "raw"), input_transforms=[Normalization(output.root)])


def test_the_normalized_copy_takes_neutral_padding(output):
    pad = partial(lhotse.CutSet.pad, pad_feat_value=0.0)
    found = batch_of(cuts_of(output, "normalized"), cut_transforms=[pad])
    assert_stored_and_otherwise_zero(*found, output)


def test_concatenated_cuts_are_normalized_apart(output):
    transforms = {
        "cut_transforms": [CutConcatenate()],
        "input_transforms": [Normalization(output.root)],
    }
    inputs, found = batch_of(cuts_of(output, "raw"), **transforms)
    assert len(inputs) < len(found)
    for name, stored in output.features("normalized").items():
        frames = min(len(stored), len(found[name])) - 1  # Lhotse rounds each offset to a frame
        np.testing.assert_allclose(found[name][:frames], stored[:frames], atol=0.01)


def test_noise_is_mixed_first_and_normalized_after(output):
    noise = cuts_of(output, "raw", "dev").drop_supervisions().to_eager()

    def inputs(*transforms):
        mix = CutMix(noise, p=1, snr=10, preserve_id=True, seed=0)
        return batch_of(cuts_of(output, "raw"), cut_transforms=[mix], input_transforms=transforms)[
            0
        ]

    mixed, cmvn = inputs(), OnlineCmvn.from_output(output.root)
    assert not torch.equal(mixed, batch_of(cuts_of(output, "raw"))[0])
    is_first_stretch = (mixed > -20).any(dim=2).cumprod(dim=1).bool()  # noises may leave a gap
    expected = cmvn(mixed, is_first_stretch.sum(dim=1)).values
    assert torch.equal(inputs(cmvn)[is_first_stretch], expected[is_first_stretch])
    assert inputs(GlobalMVN.from_file(output.root / "cmvn/global_mvn.pt")).mean().abs() < 1


@pytest.mark.parametrize(
    "config",
    [
        {"cmvn": {"mode": "global", "norm_vars": True}, "deltas": {"order": 2}},
        {"cmvn": {"mode": "utterance"}},
        {"cmvn": {"mode": "sliding", "center": True}},
        {"cmvn": {"mode": "speaker"}, "deltas": {"order": 1}},
        {"cmvn": {"use_speakers": True}},
    ],
    ids=str,
)
def test_any_outputs_normalization_is_rebuilt(unusual_output, tmp_path, config):
    settings = unusual_output.plan.settings
    output = mill(
        shutil.copytree(unusual_output.root, tmp_path / "out"),
        corpus=settings.corpus["train"].location,
        features={"preset": "kaldi", "type": "mfcc", "sample_rate": 8000, "seed": 7},
        storage={"dtype": "float16"},
        max_rejected=0.5,
        validation={"samples": 1},
        **config,
    )
    raw, normalize = FeatureDataset(output.root, copy="raw"), Normalization(output.root)
    batch = raw.collate([raw[at] for at in range(len(raw))])
    given = batch["features"], batch["lengths"]
    values, lengths = normalize(*given, speaker_stats=normalize.speaker_stats(batch["ids"]))
    found = {
        name: own[:n].numpy() for name, own, n in zip(batch["ids"], values, lengths, strict=True)
    }
    np.testing.assert_equal(found, output.features("normalized"))
    if config["cmvn"].get("mode") == "speaker":
        with pytest.raises(MelmillError, match="needs speaker_stats"):
            normalize(*given)
        with pytest.raises(KeyError, match="'nobody' is not in train"):
            normalize.speaker_stats(["nobody"])
    elif "mode" in config["cmvn"]:
        with pytest.raises(MelmillError, match="takes no speaker_stats"):
            normalize(*given, speaker_stats=normalize.stats(*given))
