"""The processes that have HDF5 allot datasets."""

import h5py
import psutil
import pytest

from melmill.store.allotment import remote_allotters


def helpers():
    children = psutil.Process().children(recursive=True)
    return [child for child in children if "allotment.py" in str(child.as_dict(["cmdline"]))]


def test_each_works_on_its_own_file_and_none_outlasts_the_block(tmp_path):
    with remote_allotters(3) as allotters:
        for number, allotter in enumerate(allotters):
            allotter.open(str(tmp_path / f"{number}.h5"), 1, 4, "float32", {})
        for number, allotter in enumerate(allotters):
            (offset,) = allotter.allot([0], [number + 1])
            allotter.close()
            with h5py.File(tmp_path / f"{number}.h5") as file:
                assert (file["0"].shape, file["0"].id.get_offset()) == ((number + 1, 4), offset)
        started = helpers()
    assert len(started) == 4
    assert not any(process.is_running() for process in started)


def test_one_that_is_killed_is_an_error_and_the_others_go_on(tmp_path):
    with remote_allotters(3) as allotters:
        for number, allotter in enumerate(allotters):
            allotter.open(str(tmp_path / f"{number}.h5"), 1, 4, "float32", {})
        path = str(tmp_path / "1.h5")
        (victim,) = (p for p in helpers() if path in [file.path for file in p.open_files()])
        victim.kill()
        with pytest.raises(ChildProcessError, match="has ended"):
            allotters[1].allot([0], [1])
        assert allotters[0].allot([0], [1]) == allotters[2].allot([0], [1])


def test_its_error_reaches_the_caller(tmp_path):
    with remote_allotters(1) as (allotter,), pytest.raises(FileNotFoundError):
        allotter.open(str(tmp_path / "absent" / "a.h5"), 1, 4, "float32", {})


def test_they_keep_their_bytecode_where_this_process_does(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    with monkeypatch.context() as patch:
        patch.setattr("sys.pycache_prefix", str(tmp_path))
        patch.setattr("sys.dont_write_bytecode", False)
        with remote_allotters(1):
            pass
    assert list(tmp_path.rglob("h5py/__init__.*.pyc"))
