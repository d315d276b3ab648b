"""Reading a corpus in a test."""

import json

import pytest

from melmill.corpus import read_corpus
from melmill.errors import CorpusError


def placed(source, allow_commands=False, watch=lambda path: None, **hints):
    source = source if isinstance(source, dict) else {"path": source}
    return list(read_corpus({k: str(v) for k, v in source.items()}, watch, allow_commands, **hints))


def read(source, **options):
    utterances = [utterance for utterance, _ in placed(source, **options)]
    json.dumps([u._replace(audio=u.audio.text) for u in utterances], allow_nan=False)
    return utterances


def refusal(source, **options):
    with pytest.raises(CorpusError) as caught:
        read(source, **options)
    return str(caught.value)


def save(folder, files):
    """Write texts under their relative paths, and return the first one's path."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / next(iter(files))


def json_lines(*entries):
    return "".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in entries)
