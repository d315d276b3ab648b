"""Each test shows what plain soundfile does, and that `Stream` does not."""

from unittest.mock import MagicMock

import numpy as np
import pytest
import soundfile

from melmill.audio.sndfile_private import Stream


@pytest.fixture
def path(demo):
    return demo / "audio/train/austen-0870.flac"


@pytest.mark.parametrize(("kind", "locks"), [(soundfile.SoundFile, 1), (Stream, 0)])
def test_a_stream_opens_without_soundfiles_lock(path, monkeypatch, kind, locks):
    monkeypatch.setattr(soundfile.SoundFile, "_sf_error_lock", lock := MagicMock())
    kind(path).close()
    assert lock.__enter__.call_count == locks


@pytest.mark.parametrize(("kind", "seeks"), [(soundfile.SoundFile, True), (Stream, False)])
def test_a_stream_seeks_only_when_asked(path, speech, kind, seeks):
    class Watched(kind):
        has_sought = False

        def seek(self, *arguments):
            self.has_sought = True
            return super().seek(*arguments)

    with Watched(path) as file:
        blocks = [file.read(out=np.empty(100, np.int16)) for _ in range(2)]
        assert file.has_sought == seeks
        assert file.seek(5000) == 5000
        blocks.append(file.read(out=np.empty(100, np.int16)))
    np.testing.assert_array_equal(blocks, [speech[:100], speech[100:200], speech[5000:5100]])
