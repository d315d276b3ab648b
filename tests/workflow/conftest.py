import shutil

import pytest

from tests.harness import mill


@pytest.fixture
def config(tmp_path, demo):
    """Two shards of a corpus that the test may change."""
    corpus = shutil.copytree(demo / "audio" / "train", tmp_path / "corpus")
    return {"corpus": corpus, "shard_hours": 0.004, "validation": {"samples": 1}}


@pytest.fixture
def finished(tmp_path, config):
    return mill(tmp_path / "results", **config)
