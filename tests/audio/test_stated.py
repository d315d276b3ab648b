"""A length that a header states exactly is the one that opening the file gives."""

import io
import struct

import av
import numpy as np
import pytest
import soundfile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from melmill.audio import File, probe
from melmill.audio.estimate import HEAD_BYTES
from melmill.audio.location import Seconds
from melmill.audio.stated import stated

STATED = [
    *(("WAV", coding) for coding in ("PCM_U8", "PCM_16", "PCM_24", "FLOAT", "ULAW")),
    *[("FLAC", "PCM_16"), ("MP3", "MPEG_LAYER_III"), ("OGG", "OPUS"), ("OGG", "VORBIS")],
]


def encoded(container="WAV", coding="PCM_16", samples=9000, rate=16000, channels=1):
    noise = np.random.default_rng(samples).uniform(-0.3, 0.3, (samples, channels))
    soundfile.write(file := io.BytesIO(), noise, rate, coding, format=container)
    return file.getvalue()


def stated_of(content):
    return stated(content[:HEAD_BYTES], len(content), lambda: content)


def assert_as_probed(tmp_path, content):
    (path := tmp_path / "audio").write_bytes(content)
    info = probe(File(str(path)))
    assert stated_of(content) == (info.samples / info.rate, False, info.rate)


@pytest.mark.parametrize("kind", STATED)
@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(1, 30_000), st.sampled_from([8000, 16000, 48000]), st.integers(1, 2))
def test_the_usual_formats(tmp_path, kind, samples, rate, channels):
    assert_as_probed(tmp_path, encoded(*kind, samples, rate, channels))


@pytest.mark.parametrize("samples", [9000, 9791, 23_040])
@pytest.mark.parametrize(("container", "codec"), [("mp3", "libmp3lame"), ("wav", "pcm_s16le")])
def test_what_ffmpeg_writes(tmp_path, container, codec, samples):
    with av.open(file := io.BytesIO(), "w", container) as target:
        target.metadata["comment"] = "more data"
        stream = target.add_stream(codec, 48000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.ones((1, samples), np.int16), layout="mono")
        frame.sample_rate = 48000
        target.mux([*stream.encode(frame), *stream.encode()])
    assert_as_probed(tmp_path, file.getvalue())


def test_tags_after_the_audio(tmp_path):
    assert_as_probed(tmp_path, encoded() + b"LIST\4\0\0\0INFO")
    assert_as_probed(tmp_path, encoded("MP3", None) + b"TAG".ljust(128))


@pytest.mark.parametrize(
    "content",
    [
        b"",
        encoded()[:30],
        encoded()[:-2],
        encoded()[:40] + struct.pack("<I", 0) + encoded()[44:],
        encoded(coding="IMA_ADPCM"),
        encoded("MP3", None)[:-1],
        encoded("MP3", None) * 2,
        encoded("OGG", "OPUS") * 2,
        encoded("OGG", "OPUS", 99_000)[:9000],
    ],
    ids=range(9),
)
def test_any_doubt_is_left_to_the_decoders(content):
    assert stated_of(content) is None


def test_no_cut_in_the_last_ogg_page_passes():
    content = encoded("OGG", "OPUS")
    assert not any(stated_of(content[:end]) for end in range(content.rindex(b"OggS"), len(content)))


@given(st.integers(1, 2**36), st.integers(1, 2**20))
def test_an_exact_length_survives_as_text(samples, rate):
    seconds = Seconds.exactly(samples, rate)
    assert Seconds.parse(str(seconds)) == seconds


@pytest.mark.parametrize("seconds", [Seconds(1.25), Seconds(1.25, True), Seconds(0, True)])
def test_so_do_the_others(seconds):
    assert Seconds.parse(str(seconds)) == seconds
