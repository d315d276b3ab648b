import errno
import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from melmill.audio import Command, File, source
from melmill.errors import Rejected
from tests.audio.files import encode, load, patch, rejection, write


def test_absent_and_empty_files(tmp_path):
    (tmp_path / "none.mp3").touch()
    (tmp_path / "link.wav").symlink_to("nowhere")
    write(tmp_path / "zero.wav", np.zeros(0, np.int16))
    os.mkfifo(tmp_path / "fifo.wav")
    reasons = {"a.wav": "missing", "link.wav": "missing", "none.mp3": "empty", "zero.wav": "empty"}
    reasons |= {"fifo.wav": "unreadable", ".": "unreadable"}
    assert {name: rejection(tmp_path / name).reason for name in reasons} == reasons


@pytest.mark.parametrize("call", ["open", "pread", "preadv"])
@pytest.mark.parametrize("code", [errno.EIO, errno.ESTALE, errno.EMFILE, errno.ENOMEM])
def test_a_failing_system_does_not_reject_the_file(tmp_path, monkeypatch, speech, call, code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    path = write(tmp_path / "a.wav", speech)
    with monkeypatch.context() as patched:
        patched.setattr(os, call, fail)
        with pytest.raises(OSError, match=os.strerror(code)):
            load(path)


def test_a_codec_fault_is_checked_against_the_storage(tmp_path, monkeypatch, speech):
    path, pread = patch(write(tmp_path / "a.flac", speech), 20000, bytes(99)), os.pread

    def fail_beyond_the_head(fd, count, offset):
        if offset + count > source.HEAD_BYTES:
            raise OSError(errno.EIO, "bad disk")
        return pread(fd, count, offset)

    monkeypatch.setattr(os, "pread", fail_beyond_the_head)
    with pytest.raises(OSError, match="bad disk"):
        load(path)


def test_no_descriptor_leaks(tmp_path, speech):
    paths = [write(tmp_path / name, speech) for name in ("a.wav", "a.flac", "a.aiff", "a.mp3")]
    paths.append(encode(tmp_path / "a.m4a", speech, "aac"))
    before = len(list(Path("/dev/fd").iterdir()))
    for path in paths:
        for size in (10**6, 9000, 30):
            path.write_bytes(path.read_bytes()[:size])
            for audio, piped in ((path, False), (f"cat {path}", True)):
                with suppress(Rejected):
                    load(audio, piped)
    assert len(list(Path("/dev/fd").iterdir())) == before


@pytest.mark.parametrize(
    "command",
    ["cat {}", "cat {} | cat", "yes warning | head -c 999999 >&2; cat {}", "yes | cat {}"],
)
@pytest.mark.parametrize("name", ["a.wav", "a.flac"])
def test_commands(tmp_path, speech, command, name):
    samples, info = load(command.format(write(tmp_path / name, speech)), piped=True)
    assert np.array_equal(samples[:, 0], speech)
    assert info.lhotse_can_load


@pytest.mark.parametrize(
    ("command", "reason", "words"),
    [
        ("cat {}; echo oh$((1+1)) >&2; exit 3", "command_failed", "status 3: oh2"),
        ("cat {}.gone | cat", "command_failed", "status 1: cat"),
        ("true", "empty", "no bytes"),
        ("head -c 5000 {}", "truncated", "cut short"),
        ("yes", "beyond_limits", "wrote more than"),
    ],
)
def test_failing_commands(tmp_path, monkeypatch, speech, command, reason, words):
    monkeypatch.setattr("melmill.audio.command.MAX_PIPE_BYTES", 1 << 22)
    fault = rejection(command.format(write(tmp_path / "a.wav", speech)), piped=True)
    assert fault.reason == reason
    assert words in fault.detail


def test_a_killed_command_fails_the_job():
    with pytest.raises(OSError, match="killed"):
        load("kill -9 $$", piped=True)


def test_audio_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["a b.wav", "c.sph", "d#.wav"]
    for name in names:
        (tmp_path / name).touch()
    found = Command("mix 'a b.wav' gone.wav <c.sph|add --noise=d#.wav . c.sph -").files()
    assert found == [str(tmp_path / name) for name in names]
    assert File("/gone/a b.wav").files() == ["/gone/a b.wav"]
