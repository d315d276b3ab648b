import re
from collections import UserList
from contextlib import nullcontext

import h5py
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from melmill.base.parallel import chunked
from melmill.base.stopwatch import Stopwatch
from melmill.store import integrity
from melmill.store.allotment import Allotter
from melmill.store.index import AUDIO, PLACEMENT, DamagedError, Index, moments_in_parts
from melmill.store.rows import Matrices
from melmill.store.shard import ShardReader
from melmill.store.shard_writer import PlainWriter
from tests import manual
from tests.harness import ROOT


class Lazy(UserList):
    def __init__(self, values):
        self.data = values

    def __getitem__(self, where):
        return self.data[where]


def write(path, matrices, batch=3):
    about = {"format_version": 1, "dim": 5, "dtype": "float32"}
    writer = PlainWriter(Allotter(), len(matrices), about, nullcontext(), Stopwatch())
    with writer.creating(path, {}):
        for rows in chunked((row for row, m in enumerate(matrices) if len(m)), batch):
            held = np.array([row for row in rows if row % 4], int)
            frames = np.array([len(matrices[row]) for row in held], int)
            values = np.concatenate([np.empty((0, 5), np.float32), *(matrices[r] for r in held)])
            unknown = np.zeros(len(held), np.uint64)
            parts = [Matrices.long(row, Lazy(matrices[row])) for row in rows if row % 4 == 0]
            writer.add([Matrices(held, frames.cumsum() - frames, frames, values, unknown), *parts])
    return writer.index()


def matrices_of(frames):
    generator = np.random.default_rng(0)
    return [generator.normal(size=(count, 5)).astype(np.float32) for count in frames]


@pytest.fixture(params=["cached", "read"])
def _either_way(request, monkeypatch):
    if request.param == "read":
        for module in ("integrity", "shard"):
            monkeypatch.setattr(f"melmill.store.{module}.cached_bytes", lambda *_: None)


def faults(path, index):
    with ShardReader(path, index) as shard:
        return list(integrity.faults(shard, workers=2))


@pytest.mark.usefixtures("_either_way")
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=20)
@given(st.lists(st.integers(0, 300), max_size=80), st.integers(1, 9))
def test_hdf5_reads_what_was_written_at_offsets_whatever_the_batches(tmp_path, frames, batch):
    matrices = matrices_of(frames)
    index = write(tmp_path / "a.h5", matrices, batch)
    write(tmp_path / "b.h5", matrices, 1000)
    assert (tmp_path / "a.h5").read_bytes() == (tmp_path / "b.h5").read_bytes()
    with h5py.File(tmp_path / "a.h5") as hdf5, ShardReader(tmp_path / "a.h5", index) as shard:
        assert sorted(map(int, hdf5)) == shard.stored_rows() == list(np.flatnonzero(frames))
        for row in shard.stored_rows():
            np.testing.assert_array_equal(hdf5[str(row)], matrices[row])
            np.testing.assert_array_equal(shard[row][1:200], matrices[row][1:200])
        if rows := shard.stored_rows()[::2]:
            expected = np.concatenate([matrices[row] for row in rows])
            shard.read_into(found := np.empty_like(expected), np.array(rows))
            np.testing.assert_array_equal(found, expected)
    assert faults(tmp_path / "a.h5", index) == []


@pytest.mark.usefixtures("_either_way")
def test_a_flipped_bit_is_found_wherever_it_lies(tmp_path):
    path = tmp_path / "shard.h5"
    index = write(path, matrices_of([40, 0, 200, 1]))
    content = path.read_bytes()
    for at in [*range(0, len(content), 37), len(content) - 1]:
        path.write_bytes(content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :])
        assert [check for check, _, _ in faults(path, index)] == ["checksums"], at
    path.write_bytes(content[:-1])
    assert "bytes" in faults(path, index)[0][2]
    path.write_bytes(bytes(index.about["size"]))
    assert [row for _, row, _ in faults(path, index)] == [None]


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan])
def test_values_that_are_not_finite_are_found(tmp_path, value):
    matrices = matrices_of([3, 3])
    matrices[0][1, 1], matrices[1][2, 4] = np.finfo(np.float32).max, value
    index = write(tmp_path / "shard.h5", matrices)
    assert [fault[:2] for fault in faults(tmp_path / "shard.h5", index)] == [("finite", 1)]


def test_a_failed_write_leaves_nothing(tmp_path):
    with pytest.raises((AttributeError, TypeError)):
        write(tmp_path / "shard.h5", [[[0] * 5]])
    assert not list(tmp_path.iterdir())


def test_a_damaged_index_says_what_to_do(tmp_path):
    write(tmp_path / "shard.h5", matrices_of([3])).save(tmp_path / "shard.npz")
    (tmp_path / "shard.npz").write_bytes((tmp_path / "shard.npz").read_bytes()[:300])
    with pytest.raises(DamagedError, match="melmill verify"):
        Index.load(tmp_path / "shard.npz")


def test_a_write_that_fails_within_hdf5_is_an_os_error(tmp_path):
    code = "import numpy, pathlib; from tests.store.test_shard import write; "
    code += f"write(pathlib.Path('{tmp_path}/a.h5'), [numpy.ones((9999, 5), 'f')] * 2)"
    with pytest.raises(AssertionError, match=r"\nOSError: .*File too large: .*a\.h5'\n"):
        manual.run(f'ulimit -f 50; python -c "{code}"', ROOT)


@pytest.mark.parametrize("bit", [1, 8])
def test_no_flipped_bit_in_an_indexs_own_records_passes(tmp_path, bit):
    """Its members are larger than what zipfile reads ahead."""
    rows, path = 300, tmp_path / "index.npz"
    arrays = np.ones(rows, PLACEMENT), np.ones((2, 3)), np.ones(rows, AUDIO)
    Index({"format_version": 1}, *arrays).save(path, np.ones((rows, 2, 3)))

    def read():
        index = Index.load(path)
        parts = index.placement, index.moments, index.audio, *moments_in_parts(path, index, 100)
        return [(part.dtype, part.shape, part.tobytes()) for part in parts]

    content, sound, named = path.read_bytes(), read(), 0
    headers = [
        found.span() for found in re.finditer(rb"(?s)\x93NUMPY.*?}|PK\x01\x02.{42}", content)
    ]
    for at in (at for span in headers for at in range(*span)):
        path.write_bytes(content[:at] + bytes([content[at] ^ bit]) + content[at + 1 :])
        try:
            assert read() == sound
        except DamagedError:
            named += 1
    assert named > 500
