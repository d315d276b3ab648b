import re

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from melmill.audio import File, Recording, ogg
from melmill.errors import Rejected
from melmill.features.backends.numba.opus import OpusDecoder
from melmill.features.recordings import open_recording
from tests.audio.files import encode, write

WRITERS = {
    f"libsndfile at {rate}": lambda path, x, rate=rate: write(
        path, x, rate, format="OGG", subtype="OPUS"
    )
    for rate in (8000, 12000, 16000, 24000, 48000)
} | {
    "one sample": lambda path, x: write(path, x[:1], format="OGG", subtype="OPUS"),
    "stereo": lambda path, x: encode(path, np.stack([x, x[::-1]], 1), "libopus", 48000),
    "6 kb/s": lambda path, x: encode(path, x, "libopus", bit_rate=6000),
    "long packets": lambda path, x: encode(path, x, "libopus", 48000, 256000),
    "short pages": lambda path, x: encode(path, x, "libopus", page_duration="20000"),
}


@pytest.fixture(scope="module")
def speech(demo):
    return soundfile.read(demo / "audio/train/austen-0870.flac", 60_001, dtype="int16")[0]


@pytest.fixture(scope="module")
def sound(tmp_path_factory, speech):
    return encode(tmp_path_factory.mktemp("opus") / "a.opus", speech, "libopus")


def outcome(opener, path):
    try:
        with opener(File(str(path))) as recording:
            channels = [recording.read(c, 0, 1 << 40) for c in range(recording.channels)]
            return np.stack(channels), recording.info(), type(recording._decoder)
    except Rejected as why:
        return np.zeros(0), why.reason, None


def with_page_changed(content, number, place, new, is_sealed=True):
    starts = [*(found.start() for found in re.finditer(b"OggS\0", content)), len(content)]
    begin, end = starts[:-1][number], starts[1:][number]
    page = bytearray(content[begin:end])
    page[place(page) : place(page) + len(new)] = new
    if is_sealed:
        page[22:26] = ogg.page_checksum(bytes(page))
    return content[:begin] + page + content[end:]


def body(page):
    return 27 + page[26]


@pytest.mark.parametrize("writer", WRITERS)
def test_the_samples_are_those_of_libsndfile(tmp_path, speech, writer):
    path = WRITERS[writer](tmp_path / "a.opus", speech)
    (ours, info, decoder), (theirs, their_info, _) = (
        outcome(opener, path) for opener in (open_recording, Recording)
    )
    assert (decoder, info, ours.shape) == (OpusDecoder, their_info, theirs.shape)
    assert np.abs(ours - theirs).max() < 2**-19


@given(st.lists(st.tuples(st.integers(0, 61_000), st.integers(1, 2000)), max_size=4))
def test_a_span_has_the_same_samples_however_it_is_reached(sound, spans):
    whole = outcome(open_recording, sound)[0][0]
    with open_recording(File(str(sound))) as recording:
        for start, count in spans:
            found = recording.read(0, start, start + count)
            np.testing.assert_array_equal(found, whole[start : start + count])


@pytest.mark.parametrize(
    "change",
    [
        lambda file: with_page_changed(file, 3, body, b"\0\0", is_sealed=False),
        lambda file: with_page_changed(file, 3, lambda _: 18, b"\x63"),
        lambda file: with_page_changed(file, 3, body, b"\x03\0"),
        lambda file: with_page_changed(file, 0, lambda page: body(page) + 16, b"\0\6"),
        lambda file: with_page_changed(file, -1, lambda _: 8, b"\x10"),
        lambda file: file + b"TAG",
        lambda file: file + file,
    ],
    ids=["checksum", "page number", "packet", "gain", "length", "trailer", "joined"],
)
def test_anything_unusual_is_left_to_the_libraries(tmp_path, sound, change):
    (path := tmp_path / "a.opus").write_bytes(change(sound.read_bytes()))
    ours, theirs = outcome(open_recording, path), outcome(Recording, path)
    assert ours[1:] == theirs[1:]
    np.testing.assert_array_equal(ours[0], theirs[0])


def test_a_packet_that_libopus_refuses_is_damage(tmp_path, sound):
    frame_longer_than_its_packet = b"\xb2\xff\xff"
    content = with_page_changed(sound.read_bytes(), 3, body, frame_longer_than_its_packet)
    (path := tmp_path / "a.opus").write_bytes(content)
    with open_recording(File(str(path))) as recording, pytest.raises(Rejected, match="libopus"):
        recording.read(0, 0, 1 << 40)
