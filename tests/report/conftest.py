import pytest

from tests.harness import mill
from tests.report import corpora


@pytest.fixture(scope="session")
def planted(demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    corpus = corpora.plant(demo, folder / "audio")
    return mill(folder / "out", corpus=corpus, shard_hours=0.006, validation={"samples": 1})


@pytest.fixture(scope="session")
def hostile(demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    corpus = corpora.with_hostile_text(demo, folder / "cuts.jsonl")
    return mill(folder / "out", corpus=corpus, max_rejected=0.9, validation={"samples": 1})


@pytest.fixture(scope="session")
def transcribed(test_audio, tmp_path_factory):
    """Clean recordings with their speakers, and with transcripts for most."""
    corpus, folder = test_audio / "speech" / "index.tsv", tmp_path_factory.mktemp("transcribed")
    return mill(folder, corpus=corpus, validation={"samples": 1})
