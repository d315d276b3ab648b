import io
import random

import numpy as np
import pytest
import soundfile

from melmill.audio.estimate import HEAD_BYTES
from melmill.audio.mp3 import RATES, stated_seconds
from melmill.features.backends.cuda import mp3
from melmill.features.backends.cuda.compiler import compile_cubin
from melmill.features.backends.cuda.torch_gpu import Gpu
from melmill.features.backends.numba import files
from tests.emulator import Emulator
from tests.fuzz.mp3_encoder import DUAL, JOINT, MONO, STEREO, random_stream
from tests.fuzz.mp3_harness import decode, frames_of, is_accurate, library

ID3V2 = b"ID3\x03\0\0\0\0\x08\0" + b"\xff\xfb\x90\xc4" * 256
ID3V1, APE = b"TAG" + bytes(125), b"APETAGEX" + bytes(56)


@pytest.fixture(scope="module", params=["emulated", pytest.param("gpu", marks=pytest.mark.gpu)])
def launcher(request):
    return Gpu() if request.param == "gpu" else Emulator()


@pytest.fixture(scope="module")
def speech(demo):
    return soundfile.read(demo / "audio/train/austen-0870.flac", dtype="float32")[0][8000:]


def stereo(speech):
    return np.stack([speech, 0.7 * speech + 0.2 * speech[::-1]], axis=1)


def lame(samples, rate, mode="VARIABLE", level=0.5):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, format="MP3", bitrate_mode=mode, compression_level=level)
    return file.getvalue()


def ffmpeg(samples, rate, kilobits, muxing=None, **coding):
    import av

    file, layout = io.BytesIO(), "mono" if samples.ndim == 1 else "stereo"
    with av.open(file, "w", format="mp3", options=muxing or {}) as container:
        stream = container.add_stream("libmp3lame", rate, coding, layout=layout)
        stream.bit_rate = 1000 * kilobits
        planes = np.ascontiguousarray(np.atleast_2d(samples.T))
        frame = av.AudioFrame.from_ndarray(planes, "fltp", layout)
        frame.sample_rate = rate
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def in_a_batch(data):
    """What the compiled parser finds, if it takes the file."""
    [file] = files.parse_files(np.frombuffer(bytearray(data), np.uint8), [0], [len(data)], 1)
    return file if file["format"] == files.MP3 else None


def assert_same_span(file, span):
    found = dict(zip(file.dtype.names, file.tolist(), strict=True))
    assert span._asdict().items() <= (found | {"count": found["total"], "begin_sample": 0}).items()


def assert_decoded(launcher, contents):
    wanted = [(data, c) for data in contents for c in range(frames_of(data).span.channels)]
    decoded = decode(launcher, [frames_of(*one) for one in wanted])
    for number, (samples, one) in enumerate(zip(decoded, wanted, strict=True)):
        assert samples is not None, number
        assert is_accurate(samples, library(*one)), number


def test_compiles_without_a_gpu():
    cubin = compile_cubin(mp3.KERNELS[0].text(), 80)
    assert all(kernel.name.encode() in cubin for kernel in mp3.KERNELS)


def test_every_tool_of_the_format_at_every_rate(launcher):
    rng, modes = random.Random(0), (MONO, STEREO, DUAL, JOINT, JOINT, JOINT)
    streams = [random_stream(rng, rate, mode) for rate in RATES for mode in modes]
    assert_decoded(launcher, list(map(b"".join, streams)))


def test_lame_at_many_settings(launcher, speech):
    modes = (
        ("CONSTANT", 0.1),
        ("CONSTANT", 0.8),
        ("AVERAGE", 0.5),
        ("VARIABLE", 0),
        ("VARIABLE", 0.9),
    )
    contents = [
        lame((stereo if (at + n) % 2 else np.array)(speech[: 6000 + 411 * at + n]), rate, *mode)
        for at, rate in enumerate(RATES)
        for n, mode in enumerate(modes)
    ]
    assert_decoded(launcher, contents)
    for data in contents:
        assert_same_span(in_a_batch(data), frames_of(data).span)
    assert sum(frames_of(data).span.first == 1105 for data in contents) > 35


def test_ffmpeg_at_many_settings(speech):
    mono, both = speech[:9000], stereo(speech[:9000])
    contents = [
        ffmpeg(mono, 48000, 64),
        ffmpeg(mono, 48000, 64, {"write_xing": "0"}),
        ffmpeg(both, 44100, 320, {"id3v2_version": "0"}, joint_stereo="0"),
        ffmpeg(both, 32000, 96, {"write_id3v1": "1"}, reservoir="0"),
        ffmpeg(both, 24000, 48, abr="1"),
        ffmpeg(mono, 16000, 8),
        ffmpeg(mono, 8000, 16, {"write_xing": "0"}),
    ]
    assert_decoded(Emulator(), contents)
    for data in contents:
        span = frames_of(data).span
        assert_same_span(in_a_batch(data), span)
        stated = stated_seconds(data[:HEAD_BYTES], len(data))
        assert stated == pytest.approx(span.total / span.rate, rel=0 if span.first else 0.05)


def test_real_recordings(launcher, test_audio):
    contents = [path.read_bytes() for path in sorted(test_audio.glob("speech/*/*.mp3"))]
    assert contents
    assert_decoded(launcher, contents)


def test_tags_change_nothing(launcher, speech):
    data = lame(speech[:5000], 24000)
    tagged = [data, ID3V2 + data, data + ID3V1, data + APE, ID3V2 + data + APE + ID3V1]
    plain, *others = decode(launcher, list(map(frames_of, tagged)))
    for content, samples in zip(tagged[1:], others, strict=True):
        np.testing.assert_array_equal(samples, plain)
        assert_same_span(in_a_batch(content), frames_of(content).span)
    footer_only = b"an item" + b"APETAGEX" + bytes(4) + (39).to_bytes(4, "little") + bytes(16)
    rarer = [data + footer_only, data + footer_only + ID3V1, data + ID3V2]
    np.testing.assert_equal(decode(launcher, list(map(frames_of, rarer))), [plain] * 3)


@pytest.mark.parametrize(("delay", "padding"), [(0, 0), (576, 100), (1105, 529), (3000, 2500)])
def test_any_delay_and_padding_are_trimmed_as_the_library_does(speech, delay, padding):
    data = bytearray(lame(speech[:9000], 44100))
    at = data.index(b"LAME") + 21
    data[at : at + 3] = (delay << 12 | padding).to_bytes(3)
    assert_decoded(Emulator(), [bytes(data)])
    assert in_a_batch(data)["total"] == len(library(bytes(data)))


@pytest.mark.parametrize(("rate", "level"), [(48000, 0.9), (22050, 0.9), (32000, 0)])
def test_a_segment_has_the_same_samples_however_it_is_reached(launcher, speech, rate, level):
    data, rng = lame(stereo(speech[:40_000]), rate, "CONSTANT", level), random.Random(0)
    parts = [(rng.randrange(40_000), rng.choice([1, 576, 3000, 10**6])) for _ in range(12)]
    batch = [frames_of(data, 1, *part) for part in [(0, 10**6), (39_999, 1), *parts]]
    whole, *segments = decode(launcher, batch)
    for (first, count), samples in zip([(39_999, 1), *parts], segments, strict=True):
        np.testing.assert_array_equal(samples, whole[first : first + count])
    assert len(batch[1].content) < len(data) / 3


def test_a_damaged_header_is_taken_only_as_the_library_takes_it(speech):
    sound, rng, taken = lame(speech[:3000], 32000, "CONSTANT"), random.Random(0), 0
    for place in [*range(190), *range(60)]:
        data = bytearray(sound)
        data[place] ^= 1 << rng.randrange(8)
        if (file := in_a_batch(data)) is not None:
            assert_same_span(file, frames_of(bytes(data)).span)
            taken += 1
    assert 100 < taken < 230
