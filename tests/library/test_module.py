"""The extractors as plain modules, and their NumPy input."""

import io
import pickle

import numpy as np
import pytest
import soundfile
import torch

import melmill
from melmill import Fbank, Mfcc, Resample, Spectrogram, WhisperLogMel
from melmill.features.backends.reference.tolerance import features_with_allowance
from melmill.features.types import TOOLKITS
from tests.features.checks import assert_within

EXTRACTORS = {name: (Spectrogram if name == "vits" else Fbank)(name) for name in TOOLKITS} | {
    "lhotse": Fbank(),
    "energy": Fbank(use_energy=True, raw_energy=False, htk_compat=True, vtln_warp=1.1),
    "mfcc": Mfcc("kaldi", dither=0),
    "whisper": WhisperLogMel(),
}


def padded(speech, lengths, width):
    """The padding is loud, and must reach no frame."""
    audio = torch.full((len(lengths), width), 30000, dtype=torch.int16)
    for row, length in zip(audio, lengths, strict=True):
        row[:length] = speech[9000:][:length]
    return audio, torch.tensor(lengths)


def assert_right(extractor, audio, lengths, result):
    values, counts = (part.cpu() for part in result)
    usual = extractor(audio, lengths)
    assert (values.shape, counts.tolist()) == (usual.values.shape, usual.lengths.tolist())
    for item, length, found in zip(audio.numpy(), lengths, values.numpy(), strict=True):
        expected, allowance = features_with_allowance(item[:length], extractor._described)
        assert_within(found[: len(expected)], expected, allowance)
        assert not found[len(expected) :].any()


@pytest.mark.parametrize("where", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", EXTRACTORS)
def test_a_module_gives_the_extractors_numbers(speech, name, where):
    module = EXTRACTORS[name].module().to(where)
    for lengths, width in (([7000, 0, 1, 399, 400, 1700, 5290], 7100), ([90], 90)):
        audio, lengths = padded(speech, lengths, width)
        with torch.autocast(where):
            result = module(audio.to(where), lengths.to(where))
        assert_right(EXTRACTORS[name], audio, lengths, result)


@pytest.mark.parametrize("name", ["whisper", "w2v-bert"])
def test_an_export_is_saved_and_takes_other_sizes(speech, name):
    extractor, anything = EXTRACTORS[name], torch.export.Dim.DYNAMIC
    example = torch.zeros(2, 16000), torch.tensor([16000, 8000])
    sizes = {0: anything, 1: anything}, {0: anything}
    exported = torch.export.export(extractor.module(), example, dynamic_shapes=sizes)
    torch.export.save(exported, saved := io.BytesIO())
    audio, lengths = padded(speech, [5555, 0, 777], 5555)
    result = torch.export.load(saved).module()(audio / 32768, lengths)
    assert_right(extractor, audio, lengths, result)


def test_a_module_pickles_and_adds_nothing_to_a_models_state(speech):
    module, audio = Fbank("vocos", dtype=torch.float16).module(), speech[None, :4000] / 32768
    values, lengths = pickle.loads(pickle.dumps(module))(audio.double())
    assert torch.equal(values, module(audio, torch.tensor([4000]))[0])
    assert (values.dtype, lengths.tolist(), module.state_dict()) == (torch.float16, [16], {})
    assert b"melmill.features" not in pickle.dumps(module)


def test_arrays_as_soundfile_reads_them(demo, speech):
    samples = soundfile.read(demo / "audio/train/austen-0870.flac")[0][:5000]
    for step in (Fbank(), Resample(16000, 8000)):
        expected = step(speech[:5000]).values[0]
        strided = np.stack([samples, -samples], axis=1)[:, 0]
        for audio in (samples, strided, [samples], samples[None], torch.from_numpy(samples)):
            assert torch.equal(step(audio).values[0], expected)
        stream = step.stream()
        assert torch.equal(torch.cat([stream.push(samples), stream.finish()]), expected)


REFUSED = {
    "dither=0": lambda: Fbank("kaldi").module(),
    r"shape \(items, samples\)": lambda: Fbank().module()(torch.zeros(800)),
    "With normalize_utterance": lambda: Fbank("nemo").stream(),
    "With dynamic_range": lambda: Fbank("speechbrain").stream(),
    "Kaldi's number of frames": lambda: melmill.LhotseExtractor(Fbank("vocos")),
    "Unknown key 'num_mel_bins'": lambda: Spectrogram(num_mel_bins=40),
}


@pytest.mark.parametrize("message", REFUSED)
def test_misuse_is_refused(message):
    with pytest.raises(melmill.MelmillError, match=message):
        REFUSED[message]()


def test_a_models_half_precision_leaves_its_front_end_alone(speech):
    module, audio = Fbank().module(), speech[None, 9000:12000]
    expected = module(audio)[0]
    assert torch.equal(torch.nn.Sequential(module).half()(audio)[0], expected)


def test_normalization_takes_numpy_arrays():
    cmvn, frames = melmill.OnlineCmvn(np.ones((2, 4))), np.random.default_rng(0).normal(size=(9, 3))
    expected = cmvn(torch.from_numpy(frames).float()).values
    assert torch.equal(cmvn([frames]).values, expected)
    assert torch.equal(cmvn.stream().push(frames), expected[0])
