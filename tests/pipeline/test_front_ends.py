"""Other toolkits' presets through the whole workflow, and then through Lhotse and the library."""

from functools import cache

import lhotse
import numpy as np
import pytest
import soundfile
import torch

import melmill
from melmill.config.load import load_settings
from melmill.config.schema import schema_of
from melmill.errors import ConfigError
from melmill.features.types import TOOLKITS, TYPES, feature_type
from melmill.store import stored_options
from tests.emulator.driver import EmulatedGpu
from tests.features.checks import UNUSUAL, assert_same_bits, assert_within
from tests.harness import mill
from tests.pipeline.conftest import on

SHOWN = ["vits", "vocos", "nemo", "torchaudio", "funasr"]
"""One of each framing, with a spectrogram, empty filters and stacked frames among them."""


def write_corpus(demo, folder, rate, lengths):
    speech = soundfile.read(demo / "audio/train/austen-0870.flac", dtype="int16")[0][9000:]
    clips = {str(length): np.resize(speech, length) for length in lengths}
    folder.mkdir()
    for name, clip in clips.items():
        soundfile.write(folder / f"{name}.flac", clip, rate)
        (folder / f"{name}.txt").write_text("some words")
    return clips


def extractor_of(output):
    is_mel = output.plan.settings.features.type == "fbank"
    return (melmill.Fbank if is_mel else melmill.Spectrogram).from_output(output.root)


@pytest.fixture(scope="module")
def milled(demo, tmp_path_factory):
    """A preset's output and its clips, which end on each side of half a hop."""

    @cache
    def run(preset):
        folder, options = tmp_path_factory.mktemp(preset), feature_type(preset)
        lengths = [(60 + at) * options.hop + at * options.hop // 4 for at in range(4)]
        clips = write_corpus(demo, folder / "audio", options.sample_rate, lengths)
        features = {"preset": preset}
        return mill(folder / "out", corpus=folder / "audio", features=features), clips

    return run


@pytest.mark.parametrize("preset", SHOWN)
def test_a_preset_is_all_that_a_run_needs(milled, preset):
    output, clips = milled(preset)
    assert (output.report["verdict"], output.plan.settings.copies) == ("pass", ["raw"])
    extractor, stored = extractor_of(output), output.features()
    assert extractor.options == type(extractor)(preset).options
    for name, clip in clips.items():
        assert_same_bits(extractor(clip).values[0].numpy(), stored[name])


@pytest.mark.parametrize("preset", SHOWN)
def test_lhotse_reads_every_frame_and_the_audio_under_it(milled, preset):
    output, clips = milled(preset)
    cuts, stored = lhotse.load_manifest(output.manifest()), output.features()
    lhotse.validate(cuts, read_data=True)
    batch = lhotse.dataset.K2SpeechRecognitionDataset()[cuts]
    assert batch["inputs"].shape[1] == max(map(len, stored.values()))
    for cut in cuts:
        assert_same_bits(cut.load_features(), stored[cut.id])
        audio, clip = cut.load_audio()[0], clips[cut.id] / np.float32(32768)
        assert_same_bits(audio[: len(clip)], clip[: len(audio)])


@pytest.mark.parametrize(("preset", "spare"), [("vits", 0), ("vocos", 1)])
def test_a_vocoder_gets_audio_that_is_aligned_with_the_frames(milled, preset, spare):
    output, clips = milled(preset)
    extractor, hop = extractor_of(output), 256
    for cut in lhotse.load_manifest(output.manifest()):
        frames, audio = cut.load_features(), cut.load_audio()[0]
        assert (len(frames) - spare) * hop <= min(len(audio), len(clips[cut.id]))
        piece = extractor(audio[20 * hop : 52 * hop]).values[0].numpy()
        assert len(piece) == 32 + spare
        assert_same_bits(piece[2:30], frames[22:50])  # the others reach beyond the piece


def test_a_stream_of_stacked_frames_has_the_stored_bits(milled):
    output, clips = milled("funasr")
    stream, (name, clip) = extractor_of(output).stream(), next(iter(clips.items()))
    pieces = [*map(stream.push, np.array_split(clip, 9)), stream.finish()]
    assert_same_bits(torch.cat(pieces).numpy(), output.features()[name])


@pytest.mark.parametrize(
    ("preset", "storage"),
    [("w2v-bert", {}), ("funasr", {}), ("speechbrain", {}), ("nemo", {"compression": "lilcom"})],
)
def test_long_audio_with_cmvn_and_compact_storage(
    demo, tmp_path, monkeypatch, gpu, preset, storage
):
    monkeypatch.setattr("melmill.pipeline.loader.MOST_SAMPLES", 10000)
    monkeypatch.setattr("melmill.store.rows.CHUNK_FRAMES", 50)
    monkeypatch.setattr("melmill.store.spot_check.MOST_FRAMES", 30)
    clips = write_corpus(demo, tmp_path / "audio", 16000, [9000, 70001])
    config = {"features": {"preset": preset}, "cmvn": {"mode": "global"}, "storage": storage}
    output = mill(tmp_path / "out", gpu=gpu, corpus=tmp_path / "audio", **config)
    assert (output.ran[-1], output.plan.settings.copies) == ("verdict", ["raw", "normalized"])
    for name, found in output.features().items():
        audio = torch.from_numpy(clips[name]).to("cuda" if gpu else "cpu")
        expected = melmill.Fbank(preset)(audio).values[0].cpu().numpy()
        assert_within(found, expected, 1e-6 + (1 / 64 if storage else 0))


@on("emulated", "gpu")
@pytest.mark.parametrize("name", UNUSUAL)
def test_a_gpu_job_hands_nothing_to_torch(demo, tmp_path, monkeypatch, gpu, name):
    for launcher in (EmulatedGpu, *EmulatedGpu.__bases__):
        monkeypatch.setattr(launcher, "tensor", None)
        monkeypatch.setattr(launcher, "device", None)
    write_corpus(demo, tmp_path / "audio", 16000, [3000, 4001])
    output = mill(
        tmp_path / "out",
        gpu=gpu,
        corpus=tmp_path / "audio",
        features=stored_options(UNUSUAL[name]),
        cmvn={"mode": "none"},
    )
    assert output.ran[-1] == "verdict"


@pytest.mark.parametrize("preset", ["vits", "torchaudio", "librosa"])
@pytest.mark.parametrize(
    "lossy",
    [
        {"storage": {"dtype": "float16"}},
        {"storage": {"compression": "lilcom"}},
        {"export": ["lilcom"]},
    ],
)
def test_linear_values_are_not_rounded(demo, tmp_path, preset, lossy):
    with pytest.raises(ConfigError, match="without the logarithm"):
        mill(tmp_path, corpus=demo / "audio/dev", features={"preset": preset}, **lossy)


def test_statistics_of_other_features_are_noticed(milled, tmp_path, said):
    output, _ = milled("vocos")
    cmvn = {"mode": "global", "stats": output.plan.layout.cmvn("global_cmvn.stats")}
    audio, features = output.root.parent / "audio", {"preset": "vocos", "mel_scale": "kaldi"}
    mill(tmp_path, jobs=0, corpus=audio, features=features, cmvn=cmvn)
    assert "mel_scale was htk and is kaldi" in said.text


def test_a_config_offers_every_preset_with_its_own_rate():
    assert schema_of("features", "preset")["enum"] == list(TYPES["fbank"].PRESETS)
    for preset in TOOLKITS:
        settings = load_settings({"features": {"preset": preset}})
        assert (settings.features, settings.cmvn.mode) == (feature_type(preset), "none")
