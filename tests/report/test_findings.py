"""Each fault is found where it was planted, and nowhere else."""

import shutil

import numpy as np
import pytest
import soundfile

from melmill.features.backends import reference
from tests.harness import mill
from tests.report.corpora import PLANTED
from tests.report.reading import read_table

QUICK = {"validation": {"samples": 1}, "cmvn": {"mode": "none"}}


def having(output, fault):
    table = read_table(output.root / "report" / "utterances.tsv.gz")
    return sorted(table.id[[fault in findings.split() for findings in table.findings]])


def check(output, name):
    return next(check for check in output.report["checks"] if check["name"] == name)


def warnings(output):
    return [check["name"] for check in output.report["checks"] if check["status"] != "pass"]


@pytest.fixture
def speech(demo):
    return soundfile.read(demo / "audio" / "train" / "austen-0880.wav")[0]


@pytest.fixture
def audio(tmp_path):
    (tmp_path / "audio").mkdir()
    return tmp_path / "audio"


@pytest.mark.parametrize(("fault", "ids"), PLANTED.items())
def test_a_planted_fault_is_found(planted, fault, ids):
    assert having(planted, fault) == ids
    result = check(planted, fault)
    assert result["status"] == ("pass" if fault == "low_rate" else "warn")
    assert result["utterances"] == len(ids)
    assert all(any(name in example for example in result["examples"]) for name in ids)
    assert {c["id"] for c in planted.report["worst_cases"] if c["check"] == fault} <= set(ids)
    assert planted.report["verdict"] == "warn"


def test_the_demo_passes_at_three_speeds(demo, tmp_path):
    train = {"path": demo / "audio" / "train", "speeds": [0.9, 1.0, 1.1]}
    output = mill(tmp_path, corpus={"train": train, "dev": demo / "audio" / "dev"}, **QUICK)
    assert output.report["verdict"] == "pass"
    assert [split["findings"] for split in output.report["splits"].values()] == [
        {"low_rate": 3},
        {},
    ]


@pytest.mark.parametrize(
    ("features", "speed"),
    [({}, 1), ({}, 0.9), ({"preset": "kaldi", "type": "mfcc"}, 1)],
    ids=str,
)
def test_real_recordings_raise_no_alarm(test_audio, tmp_path, features, speed):
    corpus = {
        "train": {"path": test_audio / "speech", "speeds": [speed], "columns": {"text": None}}
    }
    output = mill(tmp_path, corpus=corpus, features=features, **QUICK)
    assert output.report["verdict"] == "pass"
    assert output.report["splits"]["train"]["findings"].keys() == {"low_rate", "dc_offset"}
    # These two really have an offset, of 12% and 4%.
    offset = [name.removesuffix("_sp0.9") for name in having(output, "dc_offset")]
    assert offset == ["librispeech/1363-135842-0000", "librispeech/839-130898-0000"]


def test_real_transcripts_are_not_too_long(transcribed):
    table = read_table(transcribed.root / "report" / "utterances.tsv.gz")
    assert warnings(transcribed) == ["missing_text"]
    assert having(transcribed, "missing_text") == sorted(table.id[table.text == ""])
    assert (table.text != "").sum() > 50


def test_features_at_24_khz_find_the_files_that_end_at_8(test_audio, tmp_path):
    """One was resampled from 16 kHz on purpose, and the other came so from Common Voice."""
    corpus = {"path": test_audio / "speech", "columns": {"text": None}}  # its index has texts
    output = mill(tmp_path, corpus=corpus, features={"sample_rate": 24000}, **QUICK)
    assert warnings(output) == ["upsampled"]
    assert having(output, "upsampled") == [
        "commonvoice/common_voice_en_651325",
        "reencoded/2414-128291-0006-48k-24bit",
    ]


def test_a_file_of_zeros_is_silent_but_no_duplicate(test_audio, audio, tmp_path):
    for name in ("a.wav", "b.wav"):
        shutil.copy(test_audio / "cases" / "silence.wav", audio / name)
    shutil.copy(test_audio / "cases" / "clean.wav", audio)
    output = mill(tmp_path / "out", corpus=audio, **QUICK)
    assert (warnings(output), having(output, "silent")) == (["silent"], ["a", "b"])


@pytest.mark.parametrize(("features", "found"), [({}, []), ({"type": "whisper"}, ["dc_offset"])])
def test_a_small_offset_warns_only_if_the_features_keep_it(
    speech, audio, tmp_path, features, found
):
    soundfile.write(audio / "a.wav", speech + 0.05, 16000)
    output = mill(tmp_path / "out", corpus=audio, features=features, **QUICK)
    assert (warnings(output), having(output, "dc_offset")) == (found, ["a"])


def test_constant_bins_are_named(speech, audio, tmp_path):
    narrow = reference.resample(speech, 16000, 8000)
    soundfile.write(audio / "a.wav", narrow / 100, 8000, "FLOAT")
    output = mill(tmp_path / "out", corpus=audio, **QUICK)
    constant = np.flatnonzero(output.features()["a"].std(axis=0) <= 0.01)
    assert warnings(output) == ["constant_bins"]
    assert check(output, "constant_bins")["examples"] == [
        f"train: bins {str(constant.tolist())[1:-1]}"
    ]


def test_a_noise_split_is_told_about_but_not_warned_of(demo, audio, tmp_path):
    noise = np.random.default_rng(0).normal(size=48000).clip(-1, 1)
    soundfile.write(audio / "noise.wav", np.pad(noise, (0, 16000)), 16000)
    corpus = {"train": demo / "audio" / "dev", "noise": {"path": audio, "window": 1}}
    output = mill(tmp_path / "out", corpus=corpus, **QUICK)
    assert output.report["verdict"] == "pass"
    assert output.report["splits"]["noise"]["findings"] == {"clipping": 3, "silent": 1}
    assert "not checked in noise" in check(output, "missing_text")["found"]


def test_a_window_is_not_blamed_for_the_text_of_its_whole_recording(demo, tmp_path):
    output = mill(
        tmp_path, corpus={"train": {"path": demo / "audio" / "dev", "window": 1}}, **QUICK
    )
    assert output.report["splits"]["train"]["transcribed"]
    assert having(output, "long_text") == []


@pytest.mark.parametrize(("clean", "found"), [(998, ["clipping"]), (999, [])])
def test_one_clipped_utterance_in_a_thousand_is_only_noted(speech, audio, tmp_path, clean, found):
    soundfile.write(audio / "speech.wav", speech, 16000)
    soundfile.write(audio / "loud.wav", np.clip(30 * speech, -1, 1), 16000)
    (audio / "wav.scp").write_text(f"speech {audio}/speech.wav\nloud {audio}/loud.wav\n")
    segments = [f"u{n} speech {n / 400} {n / 400 + 0.05}\n" for n in range(clean)]
    (audio / "segments").write_text("".join([*segments, "z loud 1 2\n"]))
    output = mill(tmp_path / "out", corpus=audio, **QUICK)
    assert (warnings(output), having(output, "clipping")) == (found, ["z"])
