import re

import pytest

from melmill.audio import File, probe
from melmill.errors import Rejected
from tests.audio.files import encode, load, rejection, write

ID3 = b"ID3\3\0\0\0\0\0\x0a" + bytes(10)
WRITERS = {
    "vorbis": lambda path, samples: write(path, samples, format="OGG"),
    "opus": lambda path, samples: write(path, samples, format="OGG", subtype="OPUS"),
    "ffmpeg-opus": lambda path, samples: encode(path, samples, "libopus"),
    "ffmpeg-flac": lambda path, samples: encode(path, samples, "flac"),
}
SETTINGS = {
    "alone": lambda cut, whole: cut,
    "after a tag": lambda cut, whole: ID3 + cut,
    "before zeros": lambda cut, whole: cut + bytes(20_000),
    "after another": lambda cut, whole: whole + cut,
    "before another": lambda cut, whole: cut + whole,
}


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("writer", WRITERS)
def test_a_file_cut_between_pages_is_truncated(tmp_path, speech, writer, setting):
    path = tmp_path / "a.ogg"
    whole, other = (WRITERS[writer](path, speech).read_bytes() for _ in range(2))
    path.write_bytes(SETTINGS[setting](whole, other))
    assert load(path)[1].samples >= len(speech)

    boundaries = [page.start() for page in re.finditer(b"OggS\0", whole)][1:]
    assert len(boundaries) > 3
    for end in boundaries:
        path.write_bytes(SETTINGS[setting](whole[:end], other))
        assert rejection(path).reason == "truncated"
        with pytest.raises(Rejected, match="cut short"):
            probe(File(str(path)))
