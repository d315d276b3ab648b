import av
import numpy as np
import pytest

from tests.audio.files import full_scale, load


@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "alac"), ("a.mka", "flac")])
def test_tags_need_not_be_utf8(tmp_path, speech, name, codec):
    path = tmp_path / name
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=16000, layout="mono")
        container.metadata["title"] = stream.metadata["handler_name"] = "Caf? title"
        frame = av.AudioFrame.from_ndarray(speech[None], "s16", "mono")
        frame.sample_rate, frame.pts = 16000, 0
        container.mux(stream.encode(frame) + stream.encode(None))
    content = path.read_bytes()
    assert content.count(b"Caf? title") == 2
    path.write_bytes(content.replace(b"Caf? title", "Café title".encode("latin-1")))
    assert np.array_equal(full_scale(load(path)[0][:, 0]), full_scale(speech))
