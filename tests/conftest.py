import logging
import os
import shutil
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

# Tests run side by side, where spare threads only spin. The programs that they start keep theirs.
with mock.patch.dict(os.environ, OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1"):
    import torch

    torch.set_num_threads(1)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]


def missing(what):
    """Skip for want of a tool, except in CI, which has to bring every tool."""
    if os.environ.get("CI"):
        pytest.fail(f"CI must provide {what}")
    pytest.skip(f"needs {what}")


def program(name):
    """The path of an optional program. `.ci/stand-ins` has to list it."""
    return shutil.which(name) or missing(f"the program {name}")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture
def said(caplog, monkeypatch):
    """`caplog`, with melmill's messages: a run keeps those from the root logger."""
    logger = logging.getLogger("melmill")
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    monkeypatch.setattr(logger, "propagate", False)
    return caplog


@pytest.fixture(scope="session")
def demo():
    """The bundled recordings."""
    return ROOT / "demo"


@pytest.fixture(scope="session")
def test_audio():
    """Recordings too large to bundle, in the folders speech/, flac/ and cases/."""
    folder = Path(os.environ.get("MELMILL_TEST_AUDIO", ROOT.parent / "shared"))
    if not (folder / "speech").is_dir():
        missing("more recordings, in the folder that MELMILL_TEST_AUDIO names")
    return folder


@pytest.fixture(scope="session")
def kaldi():
    """Maps the name of a Kaldi program to its path."""
    folder = os.environ.get("MELMILL_TEST_KALDI", str(ROOT / ".kaldi" / "bin"))
    search = os.pathsep.join([folder, os.environ["PATH"]])

    def find(name):
        return shutil.which(name, path=search) or missing(f"Kaldi's {name} (make kaldi)")

    return find
