import hashlib
import io
import random

import numpy as np
import pytest
import soundfile
import torch

from melmill.audio.flac.seek import locate
from melmill.audio.flac.stream import parse_header
from melmill.features.backends.cuda import flac
from melmill.features.backends.cuda.compiler import compile_cubin
from melmill.features.backends.cuda.torch_gpu import Gpu
from tests.emulator import Emulator
from tests.fuzz import flac_encoder as encoder
from tests.fuzz.flac_encoder import field, fields, random_stream, seal, seal_header, to_bytes
from tests.fuzz.flac_harness import (
    NATIVE,
    Item,
    decode,
    every_channel,
    libflac,
    run_flac,
    whole_file,
)

SIZE = 32  # Samples in a handmade frame.


@pytest.fixture(params=["native", Emulator, pytest.param(Gpu, marks=pytest.mark.gpu)])
def launcher(request):
    return NATIVE if request.param == "native" else request.param()


def assert_decodes(launcher, items, expected):
    for index, (got, wanted) in enumerate(zip(decode(launcher, items), expected, strict=True)):
        assert got is not None, f"span {index} was refused: {items[index].span}"
        np.testing.assert_array_equal(got, wanted, f"span {index}: {items[index].span}")


def header(number, channel_code=0, variable=False):
    return encoder.frame_header(random.Random(0), number, variable, SIZE, 16000, channel_code, 16)


def handmade(*frames, channel_code=0):
    """A 16-bit file, from the bits of each frame's subframes."""
    channels = 2 if channel_code else 1
    data = encoder.opening(16000, channels, 16, SIZE * len(frames), SIZE, SIZE)
    return data + b"".join(seal(header(i, channel_code), to_bytes(f)) for i, f in enumerate(frames))


def constant(value, bits=16):
    return field(0, 8) + field(value, bits)


def md5(channels, bits):
    """As the encoder put it into STREAMINFO."""
    samples = np.stack(channels, axis=1).astype("<i4") >> (32 - bits)
    return hashlib.md5(samples.reshape(-1, 1).view(np.uint8)[:, : -(-bits // 8)].tobytes()).digest()


def test_compiles_without_a_gpu():
    cubin = compile_cubin(flac.KERNELS[0].text(), 80)
    assert all(kernel.name.encode() in cubin for kernel in flac.KERNELS)


def test_the_corners_of_the_format(launcher, test_audio):
    paths = [path for path in (test_audio / "flac").glob("*.flac") if "no-total" not in path.name]
    assert paths
    for path in paths:
        data = path.read_bytes()
        channels = decode(launcher, every_channel(data))
        assert all(channel is not None for channel in channels), path.name
        assert md5(channels, parse_header(data).bits) == data[26:42], path.name


def test_real_recordings_in_one_batch(launcher, test_audio):
    files = [path.read_bytes() for path in sorted(test_audio.glob("speech/*/*.flac"))]
    assert files
    items = [item for data in files for item in every_channel(data)]
    assert_decodes(launcher, items, [channel for data in files for channel in libflac(data)])


@pytest.fixture(scope="module")
def stereo_speech(test_audio):
    """Two channels alike enough for every kind of stereo coding."""
    paths = sorted(test_audio.glob("speech/librispeech/*.flac"))[:2]
    near, far = (np.resize(soundfile.read(path)[0], 50_001) for path in paths)
    return np.stack([0.7 * near + 0.1 * far, 0.6 * near - 0.02 * far], axis=1)


@pytest.mark.parametrize("subtype", ["PCM_S8", "PCM_16", "PCM_24"])
def test_every_compression_level(launcher, stereo_speech, subtype):
    files = [io.BytesIO() for _ in range(9)]
    for level, file in enumerate(files):
        options = {"format": "FLAC", "compression_level": level / 8}
        soundfile.write(file, stereo_speech, 16000, subtype, **options)
    files = [file.getvalue() for file in files]
    assert len(set(files)) > 5
    items = [item for data in files for item in every_channel(data)]
    assert_decodes(launcher, items, [channel for data in files for channel in libflac(data)])


@pytest.mark.parametrize(
    "options",
    [*(f"-{level}" for level in range(9)), "--lax -l 32 -r 15 -b 16384", "--lax -b 65535", "-b 17"],
)
def test_files_from_the_flac_program(stereo_speech, options):
    wav = io.BytesIO()
    soundfile.write(wav, stereo_speech, 16000, "PCM_16", format="WAV")
    data = run_flac(wav.getvalue(), *options.split())
    for launcher in (NATIVE, Emulator()):
        assert_decodes(launcher, every_channel(data), libflac(data))


@pytest.mark.parametrize("bits", [8, 13, 16, 17, 24, None])
def test_streams_that_no_encoder_writes(launcher, bits):
    rng = random.Random(bits or 0)
    streams = [random_stream(rng, bits=bits) for _ in range(40)]
    items = [item for stream in streams for item in every_channel(stream.data())]
    assert_decodes(launcher, items, [row for stream in streams for row in stream.full_scale()])


def test_segments(launcher, test_audio, tmp_path):
    rng, items, expected = random.Random(0), [], []
    (tmp_path / "variable.flac").write_bytes(random_stream(rng, 300, 16, variable=True).data())
    paths = [tmp_path / "variable.flac", *sorted(test_audio.glob("speech/*/*.flac"))[-6:]]
    for path in paths:
        data = path.read_bytes()
        stream, samples = parse_header(data), libflac(data)
        for _ in range(15):
            first, count = rng.randrange(stream.total), rng.choice([1, 5000, 40_000])
            channel = rng.randrange(stream.channels)
            with path.open("rb") as file:
                span = locate(file.fileno(), stream, len(data), first, count)
            items.append(Item(data, span, channel))
            expected.append(samples[channel, first : first + count])
    assert_decodes(launcher, items, expected)


@pytest.mark.parametrize("variable", [False, True])
@pytest.mark.parametrize("first_frame", [100, 2**11, 2**16, 2**21, 2**26, 2**31 - 4])
def test_long_frame_numbers(launcher, variable, first_frame):
    numbers = [(first_frame + i) * (SIZE if variable else 1) for i in range(2)]
    data = b"".join(seal(header(n, variable=variable), to_bytes(constant(7))) for n in numbers)
    first = first_frame * SIZE
    span = whole_file(handmade(constant(0))).span._replace(
        first=first, begin=0, end=len(data), begin_sample=first, end_sample=first + 2 * SIZE
    )
    assert_decodes(launcher, [Item(data, span)], [np.full(SIZE, 7 << 16)])


@pytest.mark.parametrize("imitated", range(4))
def test_audio_that_looks_like_a_header(launcher, imitated):
    audio = (bytes(10) + seal_header(header(imitated))).ljust(2 * SIZE, b"\1")
    data = handmade(constant(1), field(2, 8) + fields(audio, 8), constant(3), constant(4))
    assert_decodes(launcher, [whole_file(data)], libflac(data))


def test_every_flipped_bit_and_every_cut_is_noticed(launcher):
    frames = [constant(1), field(2, 8) + fields(range(SIZE), 16), constant(3)]
    good = handmade(*frames)
    number = int.from_bytes(good)
    flipped = [(number ^ 1 << bit).to_bytes(len(good)) for bit in range(8 * (len(good) - 42))]
    cut = [good[:size] for size in range(42, len(good))]
    items = filter(None, map(whole_file, [good, *flipped, *cut, good + b"\0", good + b"TAG", good]))
    first, *damaged, last = decode(launcher, list(items))
    assert len(damaged) > len(flipped)
    assert all(samples is None for samples in damaged)
    assert np.array_equal([first], libflac(good))
    assert np.array_equal(first, last)


@pytest.mark.parametrize("order", [[1, 2], [0, 2], [0, 1], [0, 2, 1], [0, 1, 1, 2], [0, 1, 2, 3]])
def test_frames_missing_repeated_or_out_of_order(launcher, order):
    frames = b"".join(seal(header(i), to_bytes(constant(i))) for i in order)
    data = encoder.opening(16000, 1, 16, 3 * SIZE, SIZE, SIZE) + frames
    assert decode(launcher, [whole_file(data)]) == [None]


def predicted(type_code=32, warm_up=5, precision=1, shift=0, method=0, partitions=0, residual=0):
    """A subframe of order 1 that adds `residual` to each sample."""
    text = field(type_code, 7) + "0" + field(warm_up, 16) + field(precision, 4) + field(shift, 5)
    text += field(1, precision + 1) + field(method, 2) + field(partitions, 4)
    counts = [(SIZE >> partitions) - (part == 0) for part in range(1 << partitions)]
    escape = "1" * (4 + method) + field(3, 5)
    return text + "".join(escape + field(residual, 3) * count for count in counts)


@pytest.mark.parametrize(
    ("valid", "invalid"),
    [
        pytest.param(predicted(), predicted(type_code=96), id="reserved bit"),
        pytest.param(predicted(), predicted(type_code=13), id="reserved type"),
        pytest.param(predicted(precision=14), predicted(precision=15), id="precision"),
        pytest.param(predicted(shift=15), predicted(shift=-1), id="negative shift"),
        pytest.param(predicted(method=1), predicted(method=2), id="residual coding"),
        pytest.param(predicted(partitions=4), predicted(partitions=5), id="empty partition"),
        pytest.param(
            predicted(warm_up=32736, residual=1),
            predicted(warm_up=32737, residual=1),
            id="overflow",
        ),
        pytest.param(predicted() + "0", predicted() + "1", id="padding"),
        pytest.param(constant(1), constant(1) + field(0, 8), id="a spare byte"),
        pytest.param(field(1, 8) + field(1, 15) + "1", field(1, 8) + field(1, 16), id="all wasted"),
    ],
)
def test_an_invalid_subframe_with_a_good_crc(launcher, valid, invalid):
    accepted, refused = decode(launcher, [whole_file(handmade(f)) for f in (valid, invalid)])
    assert np.array_equal([accepted], libflac(handmade(valid)))
    assert refused is None


@pytest.mark.parametrize(("side", "fits"), [(32768, True), (32769, False)])
def test_the_other_stereo_channel_must_fit_too(launcher, side, fits):
    data = handmade(constant(0) + constant(side, 17), channel_code=encoder.LEFT_SIDE)
    assert [samples is not None for samples in decode(launcher, every_channel(data))] == [fits] * 2


@pytest.mark.parametrize("channel", [-1, 1])
def test_a_channel_that_the_file_lacks(launcher, channel):
    assert decode(launcher, [whole_file(handmade(constant(1)), channel)]) == [None]


@pytest.mark.parametrize(
    ("depths", "dtype"), [([], torch.int16), ([8, 16], torch.int16), ([16, 17], torch.float32)]
)
@pytest.mark.parametrize(
    "launcher", [Emulator, pytest.param(Gpu, marks=pytest.mark.gpu)], indirect=True
)
def test_the_deepest_span_decides_the_sample_type(launcher, depths, dtype):
    spans = [whole_file(random_stream(random.Random(0), bits=bits).data()).span for bits in depths]
    data, zeros = torch.zeros(10**5, dtype=torch.uint8, device=launcher.device), [0] * len(spans)
    audio, ok = flac.decode(data, zeros, spans, zeros, launcher)
    assert audio.data.dtype == dtype
    assert audio.lengths.tolist() == [span.count for span in spans]
    assert ok.tolist() == [False] * len(spans)


@pytest.mark.parametrize(
    ("dtype", "offsets", "message"),
    [
        (torch.uint8, [-1], "outside"),
        (torch.uint8, [99], "outside"),
        (torch.uint8, [0, 0], "as many"),
        (torch.int16, [0], "uint8"),
    ],
)
def test_a_wrong_call_is_refused(dtype, offsets, message):
    span = whole_file(handmade(constant(1))).span
    with pytest.raises(ValueError, match=message):
        flac.decode(torch.zeros(100, dtype=dtype), offsets, [span], [0], Emulator())


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_never_waits_for_the_device():
    data, span, _ = whole_file(handmade(constant(1)))
    upload = torch.tensor(list(data), dtype=torch.uint8, device="cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        _, ok = flac.decode(upload, [span.begin], [span], [0], Gpu())
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert ok.tolist() == [True]
