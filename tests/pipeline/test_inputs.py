"""What extraction makes of real recordings, sound and unsound."""

import csv
import importlib.util
import json
import shutil

import lhotse
import numpy as np
import pytest
import soundfile
import torch
from lhotse.dataset import K2SpeechRecognitionDataset, SimpleCutSampler

from melmill.errors import CorpusError, MelmillError
from tests.conftest import missing
from tests.harness import Output, mill


def rejections(output):
    with (output.root / "report" / "rejected.tsv").open(newline="") as file:
        return {row["id"]: row for row in csv.DictReader(file, dialect="excel-tab")}


def test_stock_lhotse_validates_and_trains_on_real_recordings(tmp_path, test_audio, gpu):
    output = mill(tmp_path, corpus=test_audio / "speech", shard_hours=0.04, threads=2, gpu=gpu)
    assert output.report["verdict"] != "fail"
    assert output.report["splits"]["train"]["utterances"] == 85
    for copy in ("raw", "normalized"):
        cuts = lhotse.load_manifest(output.manifest(copy))
        lhotse.validate(cuts, read_data=True)
    sampler = SimpleCutSampler(cuts, max_duration=100)
    loader = torch.utils.data.DataLoader(
        K2SpeechRecognitionDataset(), sampler=sampler, batch_size=None, num_workers=2
    )
    frames = sum(int(batch["supervisions"]["num_frames"].sum()) for batch in loader)
    assert frames == output.report["splits"]["train"]["frames"]


def test_awkward_files_give_their_frames_or_their_reason(tmp_path, test_audio, gpu):
    if not importlib.util.find_spec("av"):
        missing("PyAV")
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    for file in (test_audio / "cases").iterdir():
        shutil.copy(file, corpus / f"{file.name.replace('.', '-')}{file.suffix}")
    options = {"cmvn": {"norm_vars": True}, "max_rejected": 0.5, "gpu": gpu}
    output = mill(tmp_path / "out", corpus=corpus, **options)

    reasons = {name: row["reason"] for name, row in rejections(output).items()}
    assert reasons == {
        "trunc-wav": "truncated",
        "trunc-flac": "truncated",
        "zero-wav": "empty",
        "empty-mp3": "empty",
        "nan-wav": "non_finite",
    }
    raw = output.features()
    for name in ("stream-wav", "stream-flac"):
        np.testing.assert_array_equal(raw[name], raw["clean-wav"])
    for name in ("clean-wav", "speech-opus", "ulaw-sph", "odd-wav", "stereo-wav"):
        assert len(raw[name]) == 400
    assert 400 <= len(raw["vbr-mp3"]) <= 410
    assert len(raw["short-wav"]) == 1
    assert all(np.isfinite(values).all() for values in output.features("normalized").values())
    assert output.report["verdict"] == "warn"
    for cut in lhotse.load_manifest(output.manifest()):
        lhotse.validate(cut, read_data=cut.id != "odd-wav")  # Lhotse resamples it in 9 GB


def write_manifest(path, *entries):
    path.write_text("".join(json.dumps(entry, default=str) + "\n" for entry in entries))
    return path


def test_real_samples_decide_over_the_manifest(tmp_path, demo, gpu):
    audio = demo / "audio" / "train" / "austen-0870.flac"
    seconds = soundfile.info(audio).duration
    manifest = write_manifest(
        tmp_path / "nemo.jsonl",
        {"id": "off", "audio_filepath": audio, "duration": seconds - 0.03},
        {"id": "clamped", "audio_filepath": audio, "offset": 5, "duration": seconds - 4.995},
        {"id": "beyond", "audio_filepath": audio, "offset": 5, "duration": seconds - 3},
        {"id": "after", "audio_filepath": audio, "offset": 50, "duration": 1},
        {"id": "instant", "audio_filepath": audio, "offset": 1, "duration": 0.001},
        {"id": "absent", "audio_filepath": tmp_path / "absent.flac", "duration": 1},
    )
    output = mill(tmp_path / "out", corpus=manifest, max_rejected=1, gpu=gpu)
    durations = {name: cut["duration"] for name, cut in output.cuts().items()}
    assert durations == {"off": seconds, "clamped": pytest.approx(seconds - 5)}
    assert {name: row["reason"] for name, row in rejections(output).items()} == {
        "beyond": "out_of_bounds",
        "after": "out_of_bounds",
        "instant": "too_short",
        "absent": "missing",
    }
    split = output.report["splits"]["train"]
    assert (split["input"], split["utterances"], split["rejected"]) == (6, 2, 4)
    assert split["clamped"] == 1
    assert split["misdeclared"] >= 1


def test_ids_are_kept_exactly(tmp_path, demo):
    ids = ["a", "a/b", "with space", "é ü 語", "007", "NA", "0"]
    audio = demo / "audio" / "train" / "cards-001.flac"
    entries = ({"id": name, "audio_filepath": audio} for name in ids)
    output = mill(tmp_path / "out", corpus=write_manifest(tmp_path / "nemo.jsonl", *entries))
    assert [cut.id for cut in lhotse.load_manifest(output.manifest())] == ids


def test_the_same_id_twice_names_both_places(tmp_path):
    entries = ({"id": name, "audio_filepath": f"{n}.wav"} for n, name in enumerate("abca"))
    with pytest.raises(CorpusError, match=r"'a' occurs twice.*line 1 and in .*line 4"):
        mill(tmp_path / "out", corpus=write_manifest(tmp_path / "nemo.jsonl", *entries))
    assert not (tmp_path / "out").exists()


def test_the_configured_channel_is_taken(tmp_path, demo, gpu):
    left, rate = soundfile.read(demo / "audio" / "train" / "austen-0870.flac", dtype="int16")
    (tmp_path / "corpus").mkdir()
    soundfile.write(tmp_path / "corpus" / "both.flac", np.stack([left, left[::-1]], 1), rate)
    soundfile.write(tmp_path / "corpus" / "mono.flac", left[::-1], rate)
    splits = {"train": tmp_path / "corpus", "right": {"path": tmp_path / "corpus", "channel": 1}}
    output = mill(tmp_path / "out", corpus=splits, max_rejected=0.5, gpu=gpu)
    right = output.features(split="right")
    np.testing.assert_array_equal(right["both"], output.features()["mono"])
    assert rejections(output)["mono"]["reason"] == "no_such_channel"


def test_a_corpus_with_nothing_readable_fails_with_a_report(tmp_path, demo):
    (tmp_path / "corpus").mkdir()
    (tmp_path / "corpus" / "bad.wav").write_text("no audio")
    splits = {"train": tmp_path / "corpus", "dev": demo / "audio" / "dev"}
    with pytest.raises(MelmillError, match="Verdict: fail"):
        mill(tmp_path / "out", corpus=splits, max_rejected=1)
    assert rejections(Output(tmp_path / "out"))["bad"]["reason"] == "unreadable"


def test_a_command_runs_once_for_all_its_segments(tmp_path, demo):
    data, audio = tmp_path / "data", demo / "audio" / "train" / "austen-0870.flac"
    data.mkdir()
    before_the_report = f"test -e {tmp_path}/out/cmvn || echo >> {tmp_path}/calls"
    (data / "wav.scp").write_text(f"r {before_the_report}; cat {audio} |\nx false |\n")
    segments = [f"s{n} r {n} {n + 1.5}\n" for n in range(5)]
    (data / "segments").write_text("".join(segments) + "t x 0 1\n")
    config = {"allow_commands": True, "max_rejected": 0.5, "batch_minutes": 0.01}
    output = mill(tmp_path / "out", corpus=data, validation={"samples": 1}, **config)
    assert [len(values) for values in output.features().values()] == [150] * 5
    assert rejections(output)["t"]["reason"] == "command_failed"
    assert len((tmp_path / "calls").read_text()) == 2  # extraction and validation
