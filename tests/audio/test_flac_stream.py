import io

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from melmill.audio.flac.stream import FlacStream, parse_header, read_header, whole
from tests.fuzz.flac_encoder import opening

USUAL = {"rate": 16000, "channels": 1, "bits": 16, "total": 5000}
BLOCKS = {"min_block": 4096, "max_block": 4096}


def header(**changes):
    return opening(**USUAL | BLOCKS | changes)


def with_blocks(*sizes):
    """STREAMINFO, then padding blocks of these sizes."""
    blocks = [b"\x01" + size.to_bytes(3) + bytes(size) for size in sizes]
    blocks[-1] = b"\x81" + blocks[-1][1:]
    return b"fLaC\0" + header()[5:] + b"".join(blocks)


@pytest.mark.parametrize(("subtype", "bits"), [("PCM_S8", 8), ("PCM_16", 16), ("PCM_24", 24)])
def test_reads_what_libflac_wrote(subtype, bits):
    file = io.BytesIO()
    soundfile.write(file, np.zeros((5000, 3)), 44100, subtype, format="FLAC")
    stream = parse_header(file.getbuffer())
    assert stream[:4] == (44100, 3, bits, 5000)
    assert file.getvalue().index(b"\xff\xf8", 42) == stream.audio_offset


def test_steps_over_other_metadata(tmp_path):
    data = with_blocks(0, 100_000, 7)
    expected = FlacStream(**USUAL, **BLOCKS, audio_offset=len(data))
    (tmp_path / "a.flac").write_bytes(data)
    with (tmp_path / "a.flac").open("rb") as file:
        assert read_header(file.fileno()) == expected
    assert parse_header(data) == parse_header(data[:-7]) == expected
    assert parse_header(data[:-8]) is None


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(b"", id="empty"),
        pytest.param(header()[:-1], id="cut short"),
        pytest.param(b"OggS" + header()[4:], id="another format"),
        pytest.param(b"fLaC\x81" + header()[5:], id="no STREAMINFO"),
        pytest.param(with_blocks(*[0] * 2000), id="endless metadata"),
        pytest.param(header(total=0), id="unknown length"),
        pytest.param(header(rate=0), id="no rate"),
        pytest.param(header(bits=7), id="7 bits"),
        pytest.param(header(bits=25), id="25 bits"),
        pytest.param(header(min_block=15), id="tiny blocks"),
        pytest.param(header(min_block=4097), id="block sizes reversed"),
    ],
)
def test_leaves_to_the_cpu(data):
    assert parse_header(data) is None


def test_the_whole_span():
    span = whole(parse_header(header()), 1000)
    assert (span.first, span.count, span.begin, span.end) == (0, 5000, 42, 1000)
    assert (span.begin_sample, span.end_sample) == (0, 5000)


@pytest.mark.parametrize(
    ("total", "size"), [(5000, 0), (5000, 42), (10**6, 1000), (2**31, 2**29), (10**6, 2**31)]
)
def test_no_span_of_an_impossible_or_huge_size(total, size):
    assert whole(parse_header(header(total=total)), size) is None


@given(st.binary(min_size=30, max_size=80), st.booleans())
def test_any_bytes_give_a_usable_stream_or_none(tail, last):
    stream = parse_header(b"fLaC" + bytes([0x80 * last, 0, 0, 34]) + tail)
    assert stream is None or (min(stream) > 0 and stream.min_block <= stream.max_block)
