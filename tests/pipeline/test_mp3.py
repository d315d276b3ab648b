"""MP3 that the GPU decodes gives the CPU's manifests, and its features within the tolerance."""

import numpy as np
import pytest
import soundfile

from melmill.errors import MelmillError
from melmill.features.backends.cuda import mp3
from melmill.features.backends.cuda.compiler import KernelUnavailable
from melmill.pipeline import extractor, loader
from melmill.store import spot_check
from tests.corpus.listing import json_lines
from tests.harness import mill
from tests.pipeline.conftest import on

pytestmark = on("emulated", "gpu")
RAW = {"cmvn": {"mode": "none"}, "validation": {"samples": 20}, "max_rejected": 0.5}


@pytest.fixture
def speech(demo):
    return soundfile.read(demo / "audio/train/austen-0870.flac", dtype="float32")[0][8000:]


def assert_alike(output, on_cpu):
    def described(output):
        return {name: cut | {"features": None} for name, cut in output.cuts().items()}

    assert described(output) == described(on_cpu)
    assert output.report["verdict"] == on_cpu.report["verdict"] != "fail"
    for name, values in on_cpu.features().items():
        np.testing.assert_allclose(
            np.exp(output.features()[name] / 2), np.exp(values / 2), atol=1e-4
        )


def test_clips_go_to_the_gpu_and_the_rest_to_the_library(tmp_path, speech, gpu, monkeypatch):
    (corpus := tmp_path / "corpus").mkdir()
    for rate in (16000, 44100, 48000):
        soundfile.write(
            corpus / f"{rate}.mp3",
            speech[:12_000],
            rate,
            bitrate_mode="CONSTANT",
            compression_level=0.5,
        )
    soundfile.write(corpus / "stereo.mp3", np.stack([speech[:9000], speech[-9000:]], 1), 24000)
    sound = (corpus / "48000.mp3").read_bytes()
    second = sound.index(sound[:3], 1)
    (corpus / "headless.mp3").write_bytes(sound[second:])
    (corpus / "without-reservoir.mp3").write_bytes(sound[3 * second :])
    (corpus / "cut.mp3").write_bytes(sound[:-1000])
    output = mill(tmp_path / "gpu", gpu=gpu, corpus=corpus, **RAW)
    assert output.report["computed"]["decoded"] == {"gpu": 5, "cpu": 1, "cpu_after_gpu": 1}
    assert output.report["splits"]["train"]["rejected"] == 1
    assert_alike(output, on_cpu := mill(tmp_path / "cpu", corpus=corpus, **RAW))

    with monkeypatch.context() as patch:
        patch.setattr(extractor, "load_whole_files", lambda listed, *_: ([], len(listed)))
        assert mill(tmp_path / "slow", gpu=gpu, corpus=corpus, **RAW).digests() == output.digests()

    def unavailable(*_):
        raise KernelUnavailable("There is no compiler.")

    monkeypatch.setattr(mp3, "decode", unavailable)
    without = mill(tmp_path / "without", gpu=gpu, corpus=corpus, **RAW)
    assert "gpu" not in without.report["computed"]["decoded"]
    assert_alike(without, on_cpu)


def test_segments_and_a_long_recording(tmp_path, speech, gpu, monkeypatch):
    soundfile.write(path := tmp_path / "long.mp3", speech[:48_000], 16000)
    rows = [{"id": "all"}, *({"id": f"at-{n}", "offset": n, "duration": 0.9} for n in range(3))]
    (corpus := tmp_path / "a.jsonl").write_text(
        json_lines(*(row | {"path": str(path)} for row in rows))
    )
    monkeypatch.setattr(spot_check, "_FAR_SECONDS", 1)
    output = mill(tmp_path / "gpu", gpu=gpu, corpus=corpus, **RAW)
    assert_alike(output, mill(tmp_path / "cpu", corpus=corpus, **RAW))
    features = output.features()
    np.testing.assert_array_equal(features["at-2"][2:-2], features["all"][202:288])

    monkeypatch.setattr(loader, "MOST_SAMPLES", 20_000)
    streamed = mill(tmp_path / "streamed", gpu=gpu, corpus=corpus, **RAW)
    assert streamed.digests() == output.digests()
    assert [o.report["computed"]["decoded"] for o in (output, streamed)] == [{"gpu": 4}] * 2


@pytest.fixture
def cards(tmp_path, demo):
    """For these, the decoders' rounding alone moves the features by more than their tolerance."""
    speech = soundfile.read(demo / "audio/train/cards-003.flac")[0]
    (folder := tmp_path / "corpus").mkdir()
    for first in (500, 800):
        soundfile.write(folder / f"{first}.mp3", speech[first:], 16000)
    return folder


def test_validation_goes_by_the_samples_that_the_gpu_decoded(tmp_path, cards, gpu):
    assert mill(tmp_path / "out", gpu=gpu, corpus=cards).report["verdict"] != "fail"
    again = mill(tmp_path / "out", gpu=gpu, corpus=cards, cmvn={"mode": "global"})
    assert (again.ran.count("extract"), again.ran.count("validate")) == (0, 1)
    assert again.report["verdict"] != "fail"


def test_validation_notices_a_decoder_that_is_a_sample_late(tmp_path, cards, gpu, monkeypatch):
    def late(data, offsets, spans, *rest, decode=mp3.decode):
        (spans := spans.copy())["first"] += 1
        return decode(data, offsets, spans, *rest)

    monkeypatch.setattr(mp3, "decode", late)
    with pytest.raises(MelmillError, match="reference: 2 of 2"):
        mill(tmp_path / "out", gpu=gpu, corpus=cards, **RAW)
