"""Each argument of each public callable, given what it cannot take."""

import inspect
import typing

import numpy as np
import pytest
import torch

import melmill
from melmill import CmvnState, Fbank, LhotseExtractor, MelmillError, Mfcc, OnlineCmvn, Resample

AUDIO, FRAMES, STATS = torch.zeros(1, 800), torch.ones(1, 5, 2), np.ones((2, 3))
WRONG = [None, "nonsense", 1.5, 7, b"bytes", [[1], [2, 3]], [None], {"a": 1}, object()]
FITS = {
    **dict.fromkeys(["lengths", "warps", "speaker_stats", "state", "copy"], (type(None),)),
    "supervision_segments": (type(None),),
    **dict.fromkeys(["source_rate", "target_rate", int], (int,)),
    **dict.fromkeys(["energy_scaling_factor", "energy_scaling_factor_b", float], (int, float)),
    "warp": (type(None), float, int),
    "id": (str,),
    "path": (str,),
    "key": (int,),
    "stream.device": (type(None), int),
    "LhotseExtractor.features": (type(None),),
    "ids": (type(None), dict),
    "skip_dims": (bytes,),
    **dict.fromkeys(["mix.features_a", "mix.features_b"], (int, float)),
    **dict.fromkeys(["compute_energy.features", "scale.features"], (int, float)),
}
"""The types among WRONG that an argument does take, by its name or its annotation."""


def calls(output):
    """Each callable, with arguments that it takes."""
    cmvn, extractor, matrix = OnlineCmvn(STATS), LhotseExtractor(), np.ones((5, 80))
    reader, dataset = melmill.Reader(output), melmill.FeatureDataset(output)
    extracts = {"samples": AUDIO, "sampling_rate": 16000}
    return [
        *((kind, {}) for kind in (Fbank, Mfcc, melmill.WhisperLogMel, LhotseExtractor)),
        *((kind, {"output": output}) for kind in (melmill.Reader, melmill.FeatureDataset)),
        *((kind.from_output, {"output": output}) for kind in (Fbank, OnlineCmvn)),
        *((kind, {"global_stats": STATS}) for kind in (OnlineCmvn, CmvnState)),
        *((one.__call__, {"audio": AUDIO}) for one in (Fbank(), Resample(8000, 16000))),
        *((one.stream, {}) for one in (Fbank(), Resample(8000, 16000), cmvn)),
        *((method, {"features": FRAMES}) for method in (cmvn.__call__, cmvn.stats)),
        *((get, {"key": 0}) for get in (reader.features, reader.__getitem__, dataset.__getitem__)),
        (Resample, {"source_rate": 8000, "target_rate": 16000}),
        (Resample.from_output, {"output": output, "source_rate": 8000}),
        (Fbank().stream().push, {"samples": AUDIO[0]}),
        (cmvn.stream().push, {"frames": FRAMES[0]}),
        (CmvnState(STATS).save, {"path": "state"}),
        (CmvnState.load, {"path": "state"}),
        (dataset.collate, {"examples": [dataset[0]]}),
        (extractor.extract, extracts),
        (extractor.extract_batch, extracts),
        (extractor.mix, {"features_a": matrix, "features_b": matrix, "energy_scaling_factor_b": 1}),
        (extractor.compute_energy, {"features": matrix}),
        (extractor.scale, {"features": matrix, "energy_scaling_factor": 2}),
        (LhotseExtractor.from_yaml, {"path": "extractor.yaml"}),
    ]


def arguments_of(function):
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            yield from typing.get_args(parameter.annotation)[0].__annotations__.items()
        else:
            yield name, None


@pytest.mark.parametrize("wrong", WRONG, ids=lambda wrong: type(wrong).__name__)
def test_every_argument_refuses(wrong, output, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LhotseExtractor().to_yaml("extractor.yaml")
    unrefused = []
    for function, right in calls(output.root):
        function(**right)
        for name, kind in arguments_of(function):
            where = f"{function.__name__}.{name}"
            if any(isinstance(wrong, FITS.get(key, ())) for key in (where, name, kind)):
                continue
            try:
                outcome = function(**right | {name: wrong})
            except MelmillError:
                continue
            except Exception as error:
                outcome = error
            unrefused.append(f"{function.__qualname__}({name}): {outcome!r:.100}")
    assert not unrefused, "\n".join(unrefused)


@pytest.mark.parametrize(
    ("call", "also"),
    [
        (lambda reader: reader["nobody"], KeyError),
        (lambda reader: reader[10**6], IndexError),
        (lambda reader: reader[1.5], TypeError),
        (lambda _: melmill.Reader(7), TypeError),
        (lambda _: Fbank(dither="no"), ValueError),
        (lambda _: Fbank()(AUDIO, ids=7), TypeError),
        (lambda _: Fbank()(AUDIO, warps=["wide"]), ValueError),
        (lambda _: Fbank().stream(device="gpu"), RuntimeError),
    ],
)
def test_callers_may_catch_the_usual_error_instead(call, also, output):
    with pytest.raises(also) as raised:
        call(melmill.Reader(output.root))
    assert isinstance(raised.value, MelmillError)
