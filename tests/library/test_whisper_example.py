"""A model that never saw melmill hears the same words in its stored features."""

import shutil

import yaml

from examples.transcribe_with_whisper import transcripts, words
from tests.conftest import ROOT
from tests.harness import mill

SAID = {
    "1998-15444-0008": "the dose for an adult is ten minims",
    "2414-128291-0008": "thou also thou also",
    "1688-142285-0009": "why it might have been in the workhouse",
    "1688-142285-0008": "his father dying in miserable circumstances",
}


def test_whisper_hears_the_same_words(test_audio, tmp_path):
    (corpus := tmp_path / "corpus").mkdir()
    for name in SAID:
        shutil.copy(test_audio / "speech/librispeech" / f"{name}.flac", corpus)
    config = yaml.safe_load((ROOT / "examples/whisper.yaml").read_text())
    output = mill(**config | {"corpus": corpus, "output": tmp_path / "output"})
    names, stored, own = zip(*transcripts(output.root), strict=True)
    assert set(names) == SAID.keys()
    assert stored == own
    # Two transcripts of silence would be equal too. The model is small, and mishears some words.
    said, heard = (set(words(" ".join(t))) for t in (SAID.values(), stored))
    assert len(said & heard) > len(said) / 2
