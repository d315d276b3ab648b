"""Each file is read as its toolkit reads it, and has to normalize the frames that it came of."""

import json
import subprocess
import sys
import time

import numpy as np
import pytest
from lhotse.dataset import GlobalMVN

from melmill.store import cmvn_files, kaldi_matrix

CONSTANT = 2


def from_sums(sums, squares, count):
    mean = np.array(sums) / count
    return mean, np.maximum(np.array(squares) / count - mean**2, 1e-20) ** 0.5


def read_kaldi(path):
    sums, squares = kaldi_matrix.parse(path.read_bytes())
    return from_sums(sums[:-1], squares[:-1], sums[-1])


def read_lhotse(path):
    module = GlobalMVN.from_file(path)
    return module.norm_means.numpy(), module.norm_stds.numpy()


def read_wenet(path):
    fields = json.loads(path.read_text())
    return from_sums(fields["mean_stat"], fields["var_stat"], fields["frame_num"])


def read_espnet(path):
    with np.load(path) as fields:
        assert fields["count"].shape == ()
        return from_sums(fields["sum"], fields["sum_square"], fields["count"])


def read_fairseq(path):
    with np.load(path) as fields:
        assert fields["mean"].dtype == fields["std"].dtype == np.float32
        return fields["mean"], fields["std"]


def read_funasr(path):
    lines = [line.split() for line in path.read_text().splitlines()]
    tags = [words[0] for words in lines]  # a blank line raises, as it does there
    shift, scale = (lines[tags.index(tag) + 1] for tag in ("<AddShift>", "<Rescale>"))
    assert shift[0] == scale[0] == "<LearnRateCoef>"
    return -np.array(shift[3:-1], np.float32), 1 / np.array(scale[3:-1], np.float32)


READERS = {
    "global_cmvn.stats": read_kaldi,
    "global_mvn.pt": read_lhotse,
    "global_cmvn": read_wenet,
    "feats_stats.npz": read_espnet,
    "gcmvn.npz": read_fairseq,
    "am.mvn": read_funasr,
}


@pytest.fixture(scope="module")
def frames():
    values = np.random.default_rng(0).normal([-8, 15, 0, 0.1], [3, 0.5, 0, 20], (999, 4))
    values[:, CONSTANT] = -15.942385
    return values.astype(np.float32)


@pytest.fixture(scope="module")
def stats(frames):
    wide = frames.astype(np.float64)
    return np.array([[*wide.sum(0), len(wide)], [*(wide**2).sum(0), 0]])


@pytest.mark.parametrize("name", cmvn_files.ENCODERS)
def test_each_file_normalizes_and_floors(tmp_path, frames, stats, name):
    (tmp_path / name).write_bytes(cmvn_files.ENCODERS[name](cmvn_files.floored(stats)))
    mean, deviation = READERS[name](tmp_path / name)
    expected = frames.std(0, np.float64)
    expected[CONSTANT] = 1e-4
    np.testing.assert_allclose(mean, frames.mean(0, np.float64), rtol=1e-6)
    np.testing.assert_allclose(deviation, expected, rtol=1e-5)
    assert np.abs((frames - mean) / deviation)[:, CONSTANT].max() < 1e-6


def test_flooring_touches_only_constant_bins_and_only_once(stats):
    floored = cmvn_files.floored(stats)
    assert np.argwhere(floored != stats).tolist() == [[1, CONSTANT]]
    assert np.array_equal(cmvn_files.floored(floored), floored)


@pytest.mark.parametrize("name", ["global_mvn.pt", "gcmvn.npz", "am.mvn"])
def test_without_frames_nothing_is_normalized(tmp_path, name):
    (tmp_path / name).write_bytes(cmvn_files.ENCODERS[name](cmvn_files.floored(np.zeros((2, 3)))))
    assert np.array_equal(READERS[name](tmp_path / name), [[0, 0], [1, 1]])


def test_the_bytes_do_not_depend_on_the_time(stats, monkeypatch):
    def encode():
        return [encode(cmvn_files.floored(stats)) for encode in cmvn_files.ENCODERS.values()]

    today = encode()
    monkeypatch.setattr(time, "time", lambda: 1e9)
    assert encode() == today


def test_the_job_does_without_torch():
    script = "import sys, melmill.workflow.stages.publish_stats; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
