"""melmill's own FLAC decoders take only what the libraries would, and at no greater cost."""

import gc
import random
import subprocess
from contextlib import ExitStack

import lhotse
import numpy as np
import pytest
import soundfile

from melmill.audio import File, Recording, probe
from melmill.errors import MelmillError
from melmill.features.backends.numba import flac
from melmill.pipeline import flac_file, loader
from melmill.pipeline.flac_file import FlacFile
from melmill.store import spot_check
from tests.conftest import program
from tests.harness import mill

CUESHEET = 'FILE "a.wav" WAVE\n  TRACK 01 AUDIO\n    INDEX 01 00:00:00\n'


@pytest.fixture
def noise():
    return np.random.default_rng(0).integers(-999, 999, 160_000, np.int16)


@pytest.fixture
def tagged(tmp_path, noise):
    """A file from the `flac` program, with a seek table, tags, a cuesheet and a picture."""
    soundfile.write(tmp_path / "a.wav", noise[:5000], 16000)
    (tmp_path / "a.cue").write_text(CUESHEET)
    (tmp_path / "a.png").write_bytes(b"pixels")
    extras = "--tag=A=b", "--cuesheet=a.cue", "--picture=3|image/png|front|1x1x24|a.png"
    subprocess.run([program("flac"), "--silent", "-P4", *extras, "a.wav"], cwd=tmp_path, check=True)
    return tmp_path / "a.flac"


def own_decoding(path):
    with ExitStack() as stack:
        file = FlacFile.open(File(str(path)), stack)
        frames = file and file.frames(0, 0, 10**6)
        samples = flac.decode(*frames) if frames else None
        return None if samples is None else (samples.tolist(), file.info)


def test_damaged_metadata_is_accepted_only_where_the_libraries_accept_it(tagged, noise):
    sound, rng, accepted = tagged.read_bytes(), random.Random(0), 0
    assert own_decoding(tagged)[0] == noise[:5000].tolist()
    places = range(sound.index(b"\xff\xf8", 42))
    for place in places:
        damaged = bytearray(sound)
        damaged[place] ^= 1 << rng.randrange(8)
        tagged.write_bytes(damaged)
        if ours := own_decoding(tagged):
            with Recording(File(str(tagged))) as recording:
                assert ours == (recording.read(0, 0, 10**6).tolist(), recording.info()), place
            accepted += 1
    assert 0 < accepted < len(places)


def segments(folder, path, starts):
    recording = lhotse.Recording.from_file(path)
    cuts = [
        lhotse.MonoCut(f"at-{start}", start, duration=2, channel=0, recording=recording)
        for start in starts
    ]
    lhotse.CutSet(cuts).to_file(folder / "cuts.jsonl")
    return folder / "cuts.jsonl"


def test_a_truncated_file_is_probed_once_for_all_its_segments(tmp_path, noise, gpu, monkeypatch):
    path, probed = tmp_path / "long.flac", []
    soundfile.write(path, noise, 16000)
    corpus = segments(tmp_path, path, [0, 2, 4])
    path.write_bytes(path.read_bytes()[:-5000])
    monkeypatch.setattr(flac_file, "probe", lambda path: probed.append(path) or probe(path))
    with pytest.raises(MelmillError, match="rejected"):
        mill(tmp_path / "output", corpus=corpus, gpu=gpu)
    assert probed == [File(str(path))]


def test_overlapping_segments_are_not_decoded_again_and_again(tmp_path, noise, monkeypatch):
    path, decode, decoded = tmp_path / "long.flac", flac.decode, []
    soundfile.write(path, noise, 16000)
    monkeypatch.setattr(flac, "decode", lambda *a: decoded.append(a[1].first) or decode(*a))
    output = mill(tmp_path / "output", corpus=segments(tmp_path, path, [0, 2, 3, 4, 5]))
    assert decoded == [0, 32000]
    assert output.report["splits"]["train"]["utterances"] == 5


def test_validation_does_not_decode_up_to_a_deep_segment(tmp_path, noise, monkeypatch):
    soundfile.write(path := tmp_path / "long.mp3", noise, 16000)
    monkeypatch.setattr(spot_check, "_FAR_SECONDS", 1)
    opened = []
    monkeypatch.setattr(spot_check, "open_recording", lambda at: opened.append(at) or Recording(at))
    output = mill(tmp_path / "output", corpus=segments(tmp_path, path, [0, 3, 6]))
    assert len(opened) == 1
    (found,) = (c["found"] for c in output.report["checks"] if c["name"] == "reference")
    assert found == "0 of 6 matrices failed"


def test_a_reader_is_freed_without_the_collector(tmp_path, noise):
    """Jobs seldom collect, so a cycle would keep every recording's samples."""
    soundfile.write(tmp_path / "a.wav", noise, 16000, "PCM_24")
    gc.collect()
    gc.disable()
    try:
        assert mill(tmp_path / "out", corpus=tmp_path).report["splits"]["train"]["utterances"] == 1
        assert not [found for found in gc.get_objects() if type(found) is loader._Reader]
    finally:
        gc.enable()
