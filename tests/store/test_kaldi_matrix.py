import subprocess

import numpy as np
import pytest

from melmill.errors import ConfigError
from melmill.store import kaldi_matrix

STATS = np.array([[0.1, -2e9, 2**24 + 1], [1 / 3, 4e18, 0]])


def test_binary_is_exact():
    assert np.array_equal(kaldi_matrix.parse(kaldi_matrix.to_binary(STATS)), STATS)


@pytest.mark.parametrize("binary", ["true", "false"])
def test_through_kaldi_and_back(kaldi, tmp_path, binary):
    (tmp_path / "ours").write_bytes(kaldi_matrix.to_binary(STATS))
    command = [kaldi("copy-matrix"), f"--binary={binary}", "ours", "theirs"]
    subprocess.run(command, cwd=tmp_path, check=True)
    np.testing.assert_allclose(kaldi_matrix.read_stats(tmp_path / "theirs", 2), STATS, rtol=1e-6)


def test_text_saved_on_windows():
    parsed = kaldi_matrix.parse(b"\xef\xbb\xbf [\r\n  1 2 3 \r\n  4 5 0 ]\r\n")
    assert parsed.tolist() == [[1, 2, 3], [4, 5, 0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot be read"),
        (b"", "no bare matrix"),
        (kaldi_matrix.to_binary(STATS)[:-8], "cannot be read"),
        (b"speaker " + kaldi_matrix.to_binary(STATS), "without a key"),
        (b"[ 1 2 3\n 4 5 ]", "cannot be read"),
        (b"[ 1 2\n 4 0 ]", r"shape \(2, 2\).*need \(2, 3\)"),
        (b"[ 0 0 0\n 0 0 0 ]", "counts no frames"),
        (b"[ nan 0 9\n 1 1 0 ]", "not finite"),
    ],
)
def test_unfit_statistics_are_refused(tmp_path, content, message):
    path = tmp_path / "given.stats"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(ConfigError, match=f"given.stats .*{message}"):
        kaldi_matrix.read_stats(path, 2)
