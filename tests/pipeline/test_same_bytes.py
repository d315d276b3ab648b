"""Nothing about how the work is divided may show in what is stored."""

import shutil

import numpy as np
import pytest
import soundfile

from melmill.pipeline import flac_file, loader, normalizer
from melmill.store import rows, shard
from melmill.store.allotment import Allotter
from melmill.workflow.stages import compute
from tests.features.checks import log_mel_allowance
from tests.harness import mill
from tests.pipeline.conftest import on


def assert_same_features(one, other, copy):
    one, other = one.features(copy), other.features(copy)
    assert one.keys() == other.keys()
    for name, values in one.items():
        np.testing.assert_array_equal(values, other[name], err_msg=name)


@pytest.fixture
def config(demo, gpu):
    source = {"path": demo / "audio" / "train", "speeds": [0.9, 1.0]}
    return {"corpus": source, "features": {"preset": "kaldi"}, "gpu": gpu}  # which dithers


def test_threads_and_batches_change_no_byte(tmp_path, config):
    usual = mill(tmp_path / "usual", **config)
    divided = mill(tmp_path / "divided", threads=3, batch_minutes=0.01, **config)
    assert usual.digests() == divided.digests()


def test_a_process_that_allots_changes_no_byte(tmp_path, config, monkeypatch):
    usual = mill(tmp_path / "usual", **config)
    monkeypatch.setattr(compute, "_WORTH_A_PROCESS", 0)
    monkeypatch.delattr(Allotter, "allot")
    assert mill(tmp_path / "remote", threads=2, **config).digests() == usual.digests()


@on("emulated", "gpu")
@pytest.mark.parametrize(
    "options",
    [
        {"features": {"type": "whisper"}, "cmvn": {"mode": "utterance"}},
        {"features": {"frame_length": 200}, "storage": {"dtype": "float16"}, "keep_raw": False},
    ],
)
def test_torch_takes_over_in_the_midst_of_a_batch(tmp_path, demo, gpu, options):
    (tmp_path / "list.csv").write_text(f"path\n{demo}/audio/train/cards-001.flac")
    report = mill(tmp_path / "out", corpus=tmp_path / "list.csv", gpu=gpu, **options).report
    assert report["agreement"].keys() == {"raw", "normalized"}
    assert report["computed"]["backends"]["normalize"] == ["cuda-kernel"]


def test_shards_change_no_feature(tmp_path, config):
    one, many = (
        mill(tmp_path / "one", **config),
        mill(tmp_path / "many", shard_hours=1e-9, **config),
    )
    assert (len(one.plan.shards), len(many.plan.shards)) == (1, 7)
    assert_same_features(one, many, "raw")


@pytest.mark.parametrize("storage", [{}, {"dtype": "float16"}, {"compression": "lilcom"}], ids=str)
def test_one_pass_two_passes_and_no_raw_copy_agree(tmp_path, config, storage):
    config |= {"storage": storage, "validation": {"samples": 2}, "deltas": {"order": 1}}
    usual = mill(tmp_path / "usual", **config)
    frozen = {"stats": usual.root / "cmvn" / "global_cmvn.stats"}
    for name, options in {
        "frozen": {"cmvn": frozen},
        "lean": {"keep_raw": False},
        "both": {"cmvn": frozen, "keep_raw": False},
    }.items():
        other = mill(tmp_path / name, **config, **options)
        assert_same_features(usual, other, "normalized")
        assert other.manifest("raw").exists() == (name == "frozen")
        assert not list(other.root.rglob("*.ready"))
    (kept,), (whole,) = (list((o.root / "raw").rglob("*.h5")) for o in (other, usual))
    assert kept.stat().st_size < whole.stat().st_size / 2


def test_frozen_statistics_need_no_second_pass(tmp_path, config, monkeypatch):
    stats = mill(tmp_path / "first", **config).root / "cmvn" / "global_cmvn.stats"
    monkeypatch.delattr(normalizer.Normalizer, "stored")
    assert mill(tmp_path / "second", cmvn={"stats": stats}, **config).report["verdict"] != "fail"


@pytest.mark.parametrize(
    "options",
    [
        {"features": {"dither": 1e-4}, "cmvn": {"cmn_window": 50}, "deltas": {"order": 2}},
        {"features": {"type": "whisper"}, "cmvn": {"mode": "utterance", "norm_vars": True}},
        {"cmvn": {"mode": "sliding", "center": True, "cmn_window": 40}, "keep_raw": False},
    ],
    ids=["online", "whisper", "sliding"],
)
def test_a_long_recording_has_the_values_of_one_piece(tmp_path, config, monkeypatch, options):
    config |= {"features": {}} | options
    whole = mill(tmp_path / "whole", **config)
    for module in (rows, loader, normalizer, shard):
        monkeypatch.setattr(module, "CHUNK_FRAMES", 130)
    streamed = mill(tmp_path / "streamed", **config)
    if "keep_raw" not in options:
        assert_same_features(whole, streamed, "raw")
    expected = whole.features("normalized")
    for name, values in streamed.features("normalized").items():
        np.testing.assert_allclose(values, expected[name], rtol=2.0**-22, atol=1e-6, err_msg=name)


@pytest.mark.gpu
def test_the_kernels_do_the_work_and_agree_with_the_cpu(tmp_path, test_audio):
    on_gpu = mill(tmp_path / "gpu", corpus=test_audio / "speech", gpu=True, threads=4)
    on_cpu = mill(tmp_path / "cpu", corpus=test_audio / "speech")
    computed = on_gpu.report["computed"]
    for step in ("resample", "features", "moments", "normalize"):
        assert computed["backends"][step] == ["cuda-kernel"]
    assert computed["decoded"]["gpu"] > 50

    cuts = [o.cuts() for o in (on_gpu, on_cpu)]
    for cut in (cut for by_id in cuts for cut in by_id.values()):
        del cut["features"]["storage_path"]
    assert cuts[0] == cuts[1]
    expected = on_cpu.features()
    for name, values in on_gpu.features().items():
        assert (np.abs(values - expected[name]) <= 2 * log_mel_allowance(expected[name])).all(), (
            name
        )


@on("emulated", "gpu")
def test_flac_that_the_gpu_doubts_goes_to_the_cpu(tmp_path, demo, gpu):
    corpus, source = tmp_path / "corpus", demo / "audio" / "train" / "cards-001.flac"
    corpus.mkdir()
    shutil.copy(source, corpus / "sound.flac")
    content = bytearray(source.read_bytes())
    (corpus / "tagged.flac").write_bytes(content + b"TAG" + bytes(125))
    content[len(content) // 2] ^= 1
    (corpus / "flipped.flac").write_bytes(content)
    soundfile.write(corpus / "plain.wav", *soundfile.read(source, dtype="int16"))
    output = mill(tmp_path / "out", corpus=corpus, gpu=True, max_rejected=0.5)
    features = output.features()
    assert features.keys() == {"sound", "tagged", "plain"}
    for name in ("sound", "tagged"):
        np.testing.assert_array_equal(features[name], features["plain"])
    assert output.report["computed"]["decoded"] == {"gpu": 1, "cpu": 2, "cpu_after_gpu": 2}


def test_segments_of_a_long_flac_follow_its_changes(tmp_path, demo, gpu, monkeypatch):
    monkeypatch.setattr(flac_file, "_SMALL_FILE_BYTES", 1000)
    samples, rate = soundfile.read(demo / "audio" / "train" / "austen-0870.flac", dtype="int16")
    data = tmp_path / "data"
    data.mkdir()
    (data / "wav.scp").write_text("".join(f"{k} {data}/long.{k}\n" for k in ("flac", "wav")))
    spans = [f"{k}{n} {k} {n * 2.01} {n * 2.01 + 2.5}\n" for k in ("flac", "wav") for n in range(3)]
    (data / "segments").write_text("".join(spans))

    def run():
        output = mill(tmp_path / "out", corpus=data, gpu=gpu)
        features = output.features()
        for number in range(3):
            np.testing.assert_array_equal(features[f"flac{number}"], features[f"wav{number}"])
        assert output.report["computed"]["decoded"].get("gpu", 0) == 3 * gpu
        return output.ran

    for redone in (True, False):  # written, and then written again the same
        for kind in ("flac", "wav"):
            soundfile.write(data / f"long.{kind}", samples, rate)
        assert ("extract" in run()) == redone
    samples[3 * rate] += 1
    for kind in ("flac", "wav"):
        soundfile.write(data / f"long.{kind}", samples, rate)
    assert "extract" in run()


def test_the_cpus_own_flac_decoder_changes_no_byte(tmp_path, demo, monkeypatch):
    sources = {"train": {}, "cut": {"window": 1.3, "speeds": [0.9, 1.0]}}
    corpus = {split: {"path": demo / "audio" / "train"} | how for split, how in sources.items()}
    config = {"corpus": corpus, "cmvn": {"mode": "none"}}
    with monkeypatch.context() as patch:
        patch.setattr("melmill.features.backends.numba.flac.decode", lambda *_: None)
        by_library = mill(tmp_path / "library", **config)
    opened, real = [], loader.open_recording
    monkeypatch.setattr(loader, "open_recording", lambda at: opened.append(at) or real(at))
    assert mill(tmp_path / "own", **config).digests() == by_library.digests()
    assert not [path for path in opened if path.text.endswith(".flac")]
