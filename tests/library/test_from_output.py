"""Built from an output, the classes give the bits that it stores."""

import dataclasses
import shutil

import pytest
import soundfile
import torch

from melmill import Fbank, FeatureDataset, MelmillError, Mfcc, OnlineCmvn, Resample
from melmill.options import CmvnOptions, DeltaOptions


def audio_of(output, name):
    path = output.cuts()[name]["recording"]["sources"][0]["source"]
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return Resample.from_output(output.root, rate)(torch.from_numpy(samples[:, 0])).values[0]


def assert_stored(values, output, copy, name):
    stored = torch.from_numpy(output.features(copy)[name])
    assert values.dtype == stored.dtype
    assert torch.equal(values, stored)


def test_the_defaults(output):
    names = list(output.cuts())
    raw = Fbank.from_output(output.root)([audio_of(output, name) for name in names])
    normalized = OnlineCmvn.from_output(output.root)(*raw)
    for at, (name, frames) in enumerate(zip(names, raw.lengths, strict=True)):
        assert_stored(raw.values[at, :frames], output, "raw", name)
        assert_stored(normalized.values[at, :frames], output, "normalized", name)


def test_dither_warps_speakers_and_float16(unusual_output):
    output = unusual_output
    mfcc, cmvn = Mfcc.from_output(output.root), OnlineCmvn.from_output(output.root)
    states, totals = {}, {}
    for at, (name, _, _, speaker) in enumerate(FeatureDataset(output.root), 1):
        raw = mfcc(audio_of(output, name), ids=[name], warps=[0.9 + at / 16])
        assert_stored(raw.values[0], output, "raw", name)

        normalized = cmvn(*raw, speaker_stats=totals.get(speaker))
        assert_stored(normalized.values[0], output, "normalized", name)
        totals[speaker] = totals.get(speaker, 0) + cmvn.stats(*raw)

        stream = cmvn.stream(states.get(speaker))
        assert_stored(stream.push(raw.values[0]), output, "normalized", name)
        states[speaker] = stream.state()
    assert (at, len(states)) == (4, 2)


def test_another_type_is_refused(output):
    with pytest.raises(MelmillError, match=r"Use Fbank\.from_output"):
        Mfcc.from_output(output.root)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"cmvn": CmvnOptions("global")}, "mode 'global'"), ({"deltas": DeltaOptions(2)}, "deltas")],
)
def test_what_online_cmvn_cannot_match_is_refused(output, tmp_path, change, message):
    shutil.copytree(output.root / "state", tmp_path / "state")
    plan = type(output)(tmp_path).plan
    dataclasses.replace(plan, settings=dataclasses.replace(plan.settings, **change)).save()
    with pytest.raises(MelmillError, match=message):
        OnlineCmvn.from_output(tmp_path)
