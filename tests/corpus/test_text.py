import gzip

import pytest

from melmill.corpus import read_option_file, text
from melmill.errors import CorpusError
from tests.corpus.listing import json_lines, read, refusal, save

SAVED = {
    "bom": lambda t: t.encode("utf-8-sig"),
    "crlf": lambda t: t.replace("\n", "\r\n").encode(),
    "cr": lambda t: t.replace("\n", "\r").encode(),
    "utf-16": lambda t: t.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without bom": lambda t: t.encode("utf-16-be"),
    "gzip": lambda t: gzip.compress(t.encode("utf-8-sig")),
    "blank lines": lambda t: ("\n" + t.replace("\n", " \n \n")).encode(),
    "no last newline": lambda t: t.rstrip().encode(),
    "appended": lambda t: t.replace("\n", "\n\ufeff").encode(),
}
CORPORA = {
    "csv": {"m.csv": "id,path,text\n007,/a.wav,café\nNA,/b.wav,null\n"},
    "tsv": {"m.tsv": "id\tpath\ttext\n007\t/a.wav\tcafé\nNA\t/b.wav\tnull\n"},
    "kaldi": {"wav.scp": "007 /a.wav\nNA /b.wav\n", "text": "007 café\nNA null\n"},
    "nemo": {
        "m.json": json_lines(
            {"id": "007", "audio_filepath": "/a.wav", "text": "café"},
            {"id": "NA", "audio_filepath": "/b.wav", "text": "null"},
        )
    },
}


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("kind", CORPORA)
def test_however_it_was_saved(tmp_path, kind, way):
    path = save(tmp_path, {name: SAVED[way](content) for name, content in CORPORA[kind].items()})
    assert [(u.id, u.audio.text, u.supervisions) for u in read(path)] == [
        ("007", "/a.wav", [{"text": "café"}]),
        ("NA", "/b.wav", [{"text": "null"}]),
    ]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (("path\n" + "a.wav\n" * 9000 + "é.wav\n").encode("cp1252"), "line 9002: not valid UTF-8"),
        (gzip.compress(b"path\n" + b"a.wav\n" * 9000)[:-20], "cut short"),
        (b"PK\3\4 a workbook", "export it as CSV"),
        (b"", "no utterances"),
        (b"path,text\n", "no utterances"),
        (b"a.wav,hello\n", "no known format"),
        (b"path\n" + b"a" * 2000, "line 2: longer than 1000"),
    ],
)
def test_refusals(tmp_path, monkeypatch, content, words):
    monkeypatch.setattr(text, "MAX_LINE", 1000)
    message = refusal(path := save(tmp_path, {"m.csv": content}))
    assert str(path) in message
    assert words in message


def test_option_file(tmp_path):
    content = "\ufeff# mfcc\r\n--use-energy=false  # only\n\n--snip-edges\n--low-freq=0\n"
    path = save(tmp_path, {"a.conf": content + "--Low_Freq=-20\n--skip-dims=\n"})
    expected = {"use_energy": "false", "snip_edges": "true", "low_freq": "-20", "skip_dims": ""}
    assert read_option_file(path) == expected


@pytest.mark.parametrize("line", ["dither=0", "--dither 0", "--dither=0 --low-freq=20"])
def test_option_file_with_a_bad_line(tmp_path, line):
    with pytest.raises(CorpusError, match=r"a\.conf line 2"):
        read_option_file(save(tmp_path, {"a.conf": f"\n{line}\n"}))
