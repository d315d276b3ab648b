"""Whole files in columns give what the loader gives for them, one by one."""

import os
import random
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from xxhash import xxh3_64_intdigest

from melmill.audio import File, Recording
from melmill.audio.fingerprint import signature
from melmill.audio.flac import stream
from melmill.bundled import JOB_MAIN
from melmill.features.backends.numba import files
from melmill.features.backends.numba.checksums import checksum
from melmill.pipeline import extractor
from tests.harness import ROOT, mill
from tests.pipeline.conftest import on

NOISE = np.random.default_rng(0).integers(-999, 999, 5000, np.int16)


def read(*paths, room=1 << 16, most_samples=10**9):
    buffer = np.zeros(room, np.uint8)
    return files.read_files(list(map(os.fsencode, paths)), buffer, most_samples), buffer


@given(
    st.integers(0, 5000) | st.sampled_from([241, 1024, 1025, 1088, 2048, 2049]), st.integers(0, 7)
)
def test_checksums_are_those_of_the_library(size, offset):
    content = NOISE.view(np.uint8)[offset : offset + size]
    assert checksum(content) == (xxh3_64_intdigest(content) if size > 240 else 0)


@pytest.mark.parametrize("name", ["a.flac", "a.wav"])
def test_a_damaged_header_is_taken_only_as_the_other_parsers_take_it(tmp_path, name):
    soundfile.write(path := tmp_path / name, NOISE, 16000)
    sound, rng, taken = path.read_bytes(), random.Random(0), []
    for place in [None, *range(100), *range(100)]:
        content = bytearray(sound)
        if place is not None:
            content[place] ^= 1 << rng.randrange(8)
        path.write_bytes(content)
        (file,), buffer = read(path)
        if file["format"]:
            taken.append(place)
            assert file["fingerprint"] == xxh3_64_intdigest(content)
            assert file["signature"] == signature([str(path)])
        if file["format"] == files.FLAC:
            span = stream.whole(stream.parse_header(content), len(content))._asdict()
            assert all(file[field] == span[field] for field in span.keys() & set(file.dtype.names))
        elif file["format"] == files.WAV:
            with Recording(File(str(path))) as recording:
                assert recording.info() == (file["rate"], 1, file["total"], "pcm_16", True)
                samples = buffer[file["begin"] : file["end"]].view(np.int16)
                np.testing.assert_array_equal(samples, recording.read(0, 0, 10**6))
    assert taken[0] is None
    assert 1 < len(taken) < 190


def test_it_reads_as_many_as_fit_and_passes_over_what_is_no_file(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", NOISE, 16000)
    os.mkfifo(tmp_path / "pipe.wav")
    others = tmp_path / "pipe.wav", tmp_path, tmp_path / "gone.wav", ""
    assert read(*others, path)[0]["format"].tolist() == [0, 0, 0, 0, files.WAV]
    assert len(read(*[path] * 5, room=25_000)[0]) == 2
    assert len(read(*[path] * 5, most_samples=12_000)[0]) == 3
    assert read(path, path, room=5000)[0]["format"].tolist() == [0, 0]


@pytest.fixture
def mixed(tmp_path):
    """Plain files among every kind of other."""
    stereo, rows = np.stack([NOISE, NOISE[::-1]], axis=1), ["id,path,channel,duration"]
    for number, (name, samples, rate, coding, channel) in enumerate(
        [
            ("a.flac", NOISE, 16000, None, 0),
            ("b.mp3", NOISE, 16000, None, 0),
            ("c.wav", NOISE, 8000, None, 0),
            ("d.flac", stereo, 22050, "PCM_24", 1),
            ("e.flac", NOISE, 16000, None, 1),
            ("f.wav", stereo, 16000, None, 1),
            ("g.wav", NOISE[:200], 48000, None, 0),
            ("tagged.flac", NOISE, 16000, None, 0),
            ("cut.flac", NOISE, 16000, None, 0),
            ("h.FLAC", stereo, 16000, None, 0),
        ]
    ):
        soundfile.write(tmp_path / name, samples, rate, coding)
        rows.append(f"{number},{name},{channel},{'' if number % 3 else 0.25}")
    (tmp_path / "tagged.flac").write_bytes((tmp_path / "a.flac").read_bytes() + b"TAG" + bytes(125))
    os.truncate(tmp_path / "cut.flac", 3000)
    (tmp_path / "list.csv").write_text("\n".join([*rows, "gone,gone.flac,0,"]))
    return {"corpus": {"path": tmp_path / "list.csv", "speeds": [0.9, 1]}, "max_rejected": 1}


@on("cpu", "emulated", "gpu")
def test_no_byte_shows_which_way_a_file_took(tmp_path, mixed, gpu, monkeypatch):
    load, taken = extractor.load_whole_files, []

    def noting(*arguments):
        kinds, count = load(*arguments)
        taken.extend(row for clips in kinds for row in clips.table["row"])
        return kinds, count

    monkeypatch.setattr(extractor, "load_whole_files", noting)
    quick = mill(tmp_path / "quick", gpu=gpu, **mixed)
    assert len(taken) == (14 if gpu else 12)  # MP3 only for a GPU
    assert quick.report["splits"]["train"]["rejected"] == 8
    divided = mill(tmp_path / "divided", gpu=gpu, threads=3, batch_minutes=0.05, **mixed)
    monkeypatch.setattr(extractor, "load_whole_files", lambda listed, *_: ([], len(listed)))
    assert (
        mill(tmp_path / "slow", gpu=gpu, **mixed).digests() == quick.digests() == divided.digests()
    )


def test_the_gpus_path_is_reached_without_torch():
    stages = "melmill.workflow.stages"
    check = f"import sys, {stages}.extract, {stages}.normalize; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], cwd=ROOT).returncode == 0


def test_the_cpu_normalizes_without_torch(demo, tmp_path):
    config = {"corpus": demo / "audio" / "train"}
    output = mill(tmp_path / "apart", jobs=2, **config)
    assert output.ran == ["extract", "stats"]
    receipt = output.plan.layout.receipt("normalize", output.plan.shards[0].normalized)
    job = [sys.executable, "-P", "-Ximporttime", JOB_MAIN, receipt, "--log", tmp_path / "log"]
    imported = subprocess.run(job, capture_output=True, text=True, check=True).stderr.split()
    assert {"numba", "torch"}.intersection(imported) == {"numba"}
    finished = mill(tmp_path / "apart", **config)
    assert "normalize" not in finished.ran
    assert finished.digests() == mill(tmp_path / "together", **config).digests()
