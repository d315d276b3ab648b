import shutil

import pytest

from tests.harness import mill
from tests.report import corpora


@pytest.fixture(scope="session")
def planted(demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    corpus = corpora.plant(demo, folder / "audio")
    return mill(folder / "out", corpus=corpus, shard_hours=0.006, validation={"samples": 1})


@pytest.fixture(scope="session")
def with_subsets(planted, tmp_path_factory):
    """A copy of `planted` that has been given subsets. `config` is the one that did so."""
    root = shutil.copytree(planted.root, tmp_path_factory.mktemp("subsets") / "out")
    config = {
        "corpus": {name: own.location for name, own in planted.plan.settings.corpus.items()},
        "validation": {"samples": 1},
        "subsets": {
            "short": {"from": "clean", "where": "seconds < 3 and not text.str.contains('some')"},
            "clean": {"from": "train", "drop": ["clipping", "silent", "duplicate", "leak"]},
            "drawn": {"from": "all", "hours": 20 / 3600, "seed": 1},
        },
        "shuffled": {"all": ["clean", "dev"]},
        "cmvn": {"stats_from": ["clean"]},
        "export": ["kaldi", "lilcom"],
    }
    output = mill(root, **config)
    output.config = config
    return output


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
