import struct
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from melmill.audio import File, Recording, recording
from melmill.audio.sndfile import SndfileDecoder
from melmill.errors import Rejected
from tests.audio.files import encode, forget_flac_length, load, patch, write

NAMES = ["a.wav", "a.flac", "stream.flac", "a.mp3", "a.ogg", "a.opus", "a.m4a"]
SPANS = st.lists(
    st.tuples(st.integers(0, 1), st.integers(0, 70000), st.integers(0, 30000)), max_size=6
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, stereo):
    folder = tmp_path_factory.mktemp("recordings")
    for name in NAMES[:5]:
        write(folder / name, stereo)
    forget_flac_length(folder / "stream.flac")
    write(folder / "a.opus", stereo, format="OGG", subtype="OPUS")
    encode(folder / "a.m4a", stereo, "aac")
    return folder


@pytest.mark.parametrize("name", NAMES)
def test_spans_in_any_order_equal_slices_of_the_whole(folder, monkeypatch, name):
    whole, info = load(folder / name)
    monkeypatch.setattr(recording, "BLOCK_VALUES", 7000)
    monkeypatch.setattr(recording, "KEPT_BYTES", 60000)

    @given(SPANS)
    def check(spans):
        with Recording(File(str(folder / name))) as opened:
            for channel, start, length in spans:
                samples = opened.read(channel, start, start + length)
                assert samples.dtype == whole.dtype
                assert samples.flags.c_contiguous
                assert np.array_equal(samples, whole[start : start + length, channel])
                samples[:] = 1  # the caller owns it
            assert opened.info() == info
            assert np.array_equal(opened.read(0, 5, 50), whole[5:50, 0])

    check()


@pytest.mark.parametrize("name", ["a.flac", "stream.flac", "a.mp3"])
def test_overlapping_segments_are_decoded_once(folder, monkeypatch, name):
    decoded, read = [], SndfileDecoder.read

    def counting(self, count):
        decoded.append(len(block := read(self, count)))
        return block

    monkeypatch.setattr(SndfileDecoder, "read", counting)
    with Recording(File(str(folder / name))) as opened:
        for index, start in enumerate(range(0, 64000, 4000)):
            opened.read(index % 2, start, start + (20000 if index % 3 else 100))
        opened.info()
    assert sum(decoded) == 64000


@pytest.mark.parametrize("name", ["long.wav", "long.flac"])
def test_memory_follows_the_span_not_the_recording(tmp_path, name):
    path = write(tmp_path / name, np.zeros(8_000_000, np.int16))
    tracemalloc.start()
    with Recording(File(str(path))) as opened:
        total = sum(len(opened.read(0, at, at + 100_000)) for at in range(0, 9_000_000, 100_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 8_000_000
    assert peak < 1_000_000


def test_a_truncated_flac_has_no_good_segments(tmp_path, speech):
    path = write(tmp_path / "a.flac", speech)
    path.write_bytes(path.read_bytes()[:-5000])
    with Recording(File(str(path))) as opened:
        for start in (0, 100, 30000):
            with pytest.raises(Rejected, match="cut short"):
                opened.read(0, start, start + 100)


def test_damage_spoils_only_the_segments_that_touch_it(tmp_path, speech):
    path = patch(write(tmp_path / "a.flac", speech), 20000, bytes(99))
    with Recording(File(str(path))) as opened:
        assert np.array_equal(opened.read(0, 0, 8000), speech[:8000])
        with pytest.raises(Rejected, match="damaged"):
            opened.read(0, 8000, 30000)
        assert np.array_equal(opened.read(0, 30000, 40000), speech[30000:40000])
    with Recording(File(str(path))) as opened:  # whatever was read before
        opened.read(0, 0, 14000)
        assert np.array_equal(opened.read(0, 26000, 40000), speech[26000:40000])


def test_a_wrong_seek_table_does_no_harm(tmp_path, speech):
    data = write(tmp_path / "a.flac", speech).read_bytes()
    points = b"".join(struct.pack(">QQH", 4096 * n, 100 * n, 4096) for n in range(16))
    (tmp_path / "a.flac").write_bytes(
        data[:42] + b"\3" + len(points).to_bytes(3) + points + data[42:]
    )
    with Recording(File(str(tmp_path / "a.flac"))) as opened:
        for start in (30000, 60000, 100):
            assert np.array_equal(opened.read(0, start, start + 999), speech[start : start + 999])


def test_no_such_channel(folder):
    with Recording(File(str(folder / "a.wav"))) as opened, pytest.raises(Rejected) as caught:
        opened.read(2, 0, 1)
    assert caught.value.reason == "no_such_channel"


def test_threads_do_not_disturb_each_other(folder):
    expected = [load(folder / name)[0] for name in NAMES]
    with ThreadPoolExecutor(16) as pool:
        results = list(pool.map(lambda name: load(folder / name)[0], NAMES * 8))
    assert all(map(np.array_equal, results, expected * 8))
