import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import soundfile

from melmill.audio import File, probe
from melmill.audio.decoder import Unsupported
from melmill.audio.estimate import estimate_seconds
from melmill.audio.flac.stream import parse_header
from melmill.audio.recording import flac_info
from melmill.audio.sndfile import SndfileDecoder
from melmill.audio.source import Source
from melmill.errors import Rejected
from tests.audio.files import encode, forget_flac_length, full_scale, load, patch, rejection, write
from tests.conftest import missing


def likeness(decoded, speech):
    """The best normalized correlation over all delays: near 1 for a lossy copy."""
    size = 1 << 18
    a, b = full_scale(decoded), full_scale(speech)
    products = np.fft.irfft(np.fft.rfft(a, size) * np.fft.rfft(b, size).conj())
    return products.max() / max(a @ a, b @ b)


@pytest.mark.parametrize("container", ["WAV", "WAVEX", "RF64", "W64", "AIFF", "CAF", "AU"])
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_every_depth_lands_on_one_scale(tmp_path, stereo, container, subtype):
    samples, info = load(write(tmp_path / "a", stereo, format=container, subtype=subtype))
    assert samples.dtype == (np.int16 if subtype == "PCM_16" else np.float32)
    assert np.array_equal(full_scale(samples), stereo / 32768)
    assert info == (16000, 2, 64000, subtype.lower(), True)


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_24", "PCM_32", "ULAW", "ALAW", "IMA_ADPCM"])
@pytest.mark.parametrize("channels", [1, 2])
def test_wav_equals_libsndfile_over_the_whole_range(tmp_path, subtype, channels):
    noise = np.random.default_rng(0).integers(-(2**31), 2**31, (999, channels), dtype=np.int32)
    path = write(tmp_path / "a.wav", noise, subtype=subtype)
    expected = soundfile.read(path, dtype="float32", always_2d=True)[0]
    assert np.array_equal(full_scale(load(path)[0]), expected)


def test_flac_equals_the_reference_decoder(test_audio):
    program = shutil.which("flac") or missing("flac")
    paths = sorted((test_audio / "flac").glob("*.flac"))
    assert paths
    for path in paths:
        bits = (int.from_bytes(path.read_bytes()[20:22]) >> 4 & 31) + 1
        wav = subprocess.run([program, "-sdc", path], capture_output=True, check=True).stdout
        data = np.frombuffer(wav, np.uint8, offset=wav.index(b"data") + 8)
        width = -(-bits // 8)
        samples, info = load(path)
        words = np.zeros((len(data) // width, 4), np.uint8)
        words[:, 4 - width :] = data[: len(words) * width].reshape(-1, width) ^ 128 * (width == 1)
        expected = words.view("<i4").ravel()[: len(words) - (width == 1) * (samples.size % 2)]
        assert np.array_equal(full_scale(samples).ravel(), expected / 2**31), path.name
        assert probe(File(str(path))) == info
        if stream := parse_header(path.read_bytes()):
            assert not stream.total or flac_info(File(str(path)), stream) == info


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF, 128_044])
def test_wav_with_a_placeholder_size(tmp_path, speech, size):
    path = patch(write(tmp_path / "a.wav", speech), 40, size.to_bytes(4, "little"))
    assert np.array_equal(load(path)[0][:, 0], speech)
    assert estimate_seconds(str(path)) == 4


def test_wav_whose_size_overflowed(tmp_path, speech):
    path = write(tmp_path / "a.wav", speech)
    with path.open("r+b") as file:
        file.truncate(path.stat().st_size + 2**32)
    assert probe(File(str(path))).samples == 64000 + 2**31


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3", "a.ogg"])
def test_tags_at_the_end_are_no_audio(tmp_path, speech, name):
    path = write(tmp_path / name, speech)
    expected, info = load(path)
    path.write_bytes(path.read_bytes() + b"TAG" + bytes(125))
    assert np.array_equal(load(path)[0], expected)
    assert probe(File(str(path))) == info


def test_flac_without_a_length(tmp_path, speech):
    path = forget_flac_length(write(tmp_path / "a.flac", speech))
    assert np.array_equal(load(path)[0][:, 0], speech)
    assert probe(File(str(path))) == (16000, 1, 64000, "flac", False)


def test_content_decides_not_the_name(tmp_path, speech):
    samples, info = load(write(tmp_path / "a.mp3", speech, format="FLAC"))
    assert (info.codec, samples[:, 0].tolist()) == ("flac", speech.tolist())


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.m4a", "aac", {}),
        ("a.aac", "aac", {}),
        ("a.m4a", "alac", {}),
        ("a.webm", "libopus", {}),
        ("a.opus", "libopus", {}),
        ("a.wma", "wmav2", {}),
        ("a.mp2", "mp2", {}),
        ("a.wav", "libmp3lame", {}),
        ("a.mp3", "libmp3lame", {}),
        ("a.mp3", "libmp3lame", {"write_xing": "0"}),
    ],
)
def test_compressed_formats_give_all_their_speech(tmp_path, stereo, name, codec, options):
    path = encode(tmp_path / name, stereo, codec, **options)
    samples, info = load(path)
    assert probe(File(str(path))) == info
    assert 3.95 <= info.samples / info.rate <= 4.15
    for channel in (0, 1):
        assert likeness(samples[:: info.rate // 16000, channel], stereo[:, channel]) > 0.9


@pytest.mark.parametrize("name", ["a.mp3", "a.ogg"])
def test_files_joined_end_to_end(tmp_path, speech, name):
    parts = [write(tmp_path / name, speech).read_bytes() for _ in range(2)]
    (tmp_path / name).write_bytes(b"".join(parts))
    assert 7.95 <= load(tmp_path / name)[1].samples / 16000 <= 8.3


def test_mp3_whose_first_frame_misleads(tmp_path, speech):
    parts = [
        encode(tmp_path / "a.mp3", speech, "libmp3lame", 16000, bits, write_xing="0").read_bytes()
        for bits in (160_000, 16_000)
    ]
    (tmp_path / "a.mp3").write_bytes(parts[0] + parts[1][parts[1].index(b"\xff\xf3") :])
    assert soundfile.info(tmp_path / "a.mp3").duration < 5
    assert 8 <= load(tmp_path / "a.mp3")[1].samples / 16000 <= 8.3


@pytest.mark.parametrize(
    "make",
    [
        *(
            pytest.param(lambda p, x, f=f: write(p / "a", x, format=f), id=f)
            for f in ("WAV", "RF64", "W64", "AIFF", "AU", "FLAC", "NIST", "MP3", "OGG")
        ),
        pytest.param(lambda p, x: write(p / "a.wav", x, subtype="ULAW"), id="ulaw"),
        pytest.param(lambda p, x: forget_flac_length(write(p / "a.flac", x)), id="stream"),
        pytest.param(lambda p, x: encode(p / "a.m4a", x, "aac", movflags="faststart"), id="m4a"),
        pytest.param(lambda p, x: encode(p / "a.webm", x, "libopus"), id="webm"),
    ],
)
def test_half_a_file_is_truncated(tmp_path, speech, make):
    path = make(tmp_path, speech)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert rejection(path).reason == "truncated"
    with pytest.raises(Rejected, match="cut short"):
        probe(File(str(path)))


def test_flac_that_outlasts_its_header(tmp_path, speech):
    path = patch(write(tmp_path / "a.flac", speech), 22, (20000).to_bytes(4))
    assert "more audio than its header" in rejection(path).detail


def test_damaged_flac(tmp_path, speech):
    assert rejection(patch(write(tmp_path / "a.flac", speech), 20000, bytes(99))).reason == (
        "unreadable"
    )


@pytest.mark.parametrize(
    ("value", "reason"), [(np.nan, "non_finite"), (-np.inf, "non_finite"), (3e4, "beyond_limits")]
)
def test_impossible_samples(tmp_path, speech, value, reason):
    samples = speech / 32768
    samples[-1] = value
    assert rejection(write(tmp_path / "a.wav", samples, subtype="FLOAT")).reason == reason


@pytest.mark.parametrize(("rate", "channels"), [(16, 1), (16_000_000, 1), (16000, 300)])
def test_impossible_layouts(tmp_path, rate, channels):
    path = write(tmp_path / "a.wav", np.zeros((10, channels), np.int16), rate)
    assert rejection(path).reason == "beyond_limits"


def test_impossible_duration(tmp_path, speech):
    path = patch(write(tmp_path / "a.flac", speech), 21, b"\xff")
    assert rejection(path).reason == "beyond_limits"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"<html>Not found</html>" * 50, "cannot be decoded"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"ffconcat version 1.0\nfile real.wav\n", "cannot be decoded"),
        (b"#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\nreal.wav\n#EXT-X-ENDLIST\n", "cannot be"),
    ],
)
def test_pages_pointers_and_playlists_are_no_audio(tmp_path, monkeypatch, speech, content, words):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "real.wav", speech)
    (tmp_path / "a.m4a").write_bytes(content)
    fault = rejection(tmp_path / "a.m4a")
    assert fault.reason == "unreadable"
    assert words in fault.detail


def test_without_pyav(tmp_path, speech):
    common = [
        write(tmp_path / "a.mp3", speech),
        encode(tmp_path / "b.mp3", speech, "libmp3lame", write_xing="0"),
        write(tmp_path / "a.ogg", speech),
        write(tmp_path / "a.opus", speech, format="OGG", subtype="OPUS"),
        write(tmp_path / "a.sph", speech, format="NIST", subtype="ULAW"),
    ]
    script = """
import sys
sys.modules.update(dict.fromkeys(["av", "torch", "lhotse", "pandas"]))
import melmill.audio, melmill.corpus
for path in sys.argv[1:]:
    print(round(melmill.audio.probe(melmill.audio.File(path)).samples / 16000))
"""
    command = [sys.executable, "-c", script, *common, encode(tmp_path / "a.m4a", speech, "aac")]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout.split() == ["4"] * len(common)
    assert "a.m4a needs PyAV" in result.stderr


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3", "a.ogg", "a.aiff"])
def test_estimates(tmp_path, speech, name):
    assert estimate_seconds(str(write(tmp_path / name, speech))) == 4
    assert estimate_seconds(str(tmp_path)) == estimate_seconds(str(tmp_path / "none")) == 0


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3", "a.ogg", "a.nist", "a.m4a"])
def test_a_mangled_header_is_read_or_rejected(tmp_path, speech, name):
    path = tmp_path / name
    intact = (encode(path, speech, "aac") if name == "a.m4a" else write(path, speech)).read_bytes()
    random = np.random.default_rng(0)
    for _ in range(40):
        path.write_bytes(intact[: random.choice([len(intact), random.integers(1, 120)])])
        patch(path, random.integers(0, 60), random.bytes(random.integers(1, 4)))
        assert estimate_seconds(str(path)) >= 0
        try:
            samples, info = load(path)
        except Rejected:
            continue
        assert samples.shape == (info.samples, info.channels)


def test_other_threads_do_not_change_why_a_file_is_refused(tmp_path, speech):
    soundfile.write(tmp_path / "0.wav", speech[:99], 16000)
    (tmp_path / "1.wav").write_bytes(b"RIFFjunk" * 20)

    def verdict(number):
        with closing(Source(File(str(tmp_path / f"{number % 2}.wav")))) as source:
            try:
                return SndfileDecoder(source).close()
            except Unsupported as why:
                return str(why)

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(verdict, range(4000))) == {None, verdict(1)}
