import tarfile

import pytest

from tests.release.recipe import DATA


@pytest.fixture
def released(tmp_path):
    """A folder with the release's outputs, at a path where they have never been."""
    with tarfile.open(DATA / "outputs.tar.xz") as archive:
        archive.extractall(tmp_path / "released")
    return tmp_path / "released"
