import mmap

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from melmill.base.mapped import cached_bytes

CONTENT = bytes(range(251)) * 60


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, len(CONTENT) + 9), st.integers(1, len(CONTENT)))
def test_gives_what_a_read_gives_unless_that_falls_short(tmp_path, offset, size):
    (tmp_path / "file").write_bytes(CONTENT)
    with (tmp_path / "file").open("rb") as file:
        found = cached_bytes(file.fileno(), offset, size)
    if offset + size > len(CONTENT):
        assert found is None
    else:
        assert found.tobytes() == CONTENT[offset:][:size]


def test_gives_nothing_that_is_not_in_memory(tmp_path):
    with (tmp_path / "file").open("w+b", buffering=0) as file:
        file.write(CONTENT)
        file.truncate(size := 4096 * mmap.PAGESIZE)  # no page stands for a hole
        assert cached_bytes(file.fileno(), 0, len(CONTENT)) is not None
        assert cached_bytes(file.fileno(), 0, size) is None


def test_gives_nothing_of_another_users_file(tmp_path, monkeypatch):
    (tmp_path / "file").write_bytes(CONTENT)
    monkeypatch.setattr("os.geteuid", lambda: (tmp_path / "file").stat().st_uid + 1)
    with (tmp_path / "file").open("rb") as file:
        assert cached_bytes(file.fileno(), 0, 1) is None
