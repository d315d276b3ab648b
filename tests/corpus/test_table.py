import csv

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from melmill.errors import MelmillError
from tests.corpus.listing import placed, read, refusal, save
from tests.harness import mill


@pytest.mark.parametrize(
    "content",
    [
        'id,path,start,end,text\n007,/a.wav,1.125,62.5,"a, b"\n',
        "sep=;\nID;Path;Start;End;Text\n007;/a.wav;1,125;62,5;a, b\n;;;;\n",
        "Audio\nExported, by hand\n\nUtt ID, File Name, Offset, Duration (s), Transcript,\n"
        '007, /a.wav, 1.125, 61.375, "a, b",\n',
        "key\twav\tstart_ms\tend[ms]\twrd\n007\t/a.wav\t1125\t62500\ta, b\n",
        '"id"\t"path"\t"start"\t"end"\t"text"\n"007"\t"/a.wav"\t"0:01.125"\t"0:01:02,5"\t"a, b"\n',
        "id|path|start|end|text|note\nid|path|start|end|text|note\n#\n007|/a.wav|1.125|62.5|a, b",
    ],
)
def test_dialects(tmp_path, content):
    [u] = read(save(tmp_path, {"m.txt": content}))
    assert (u.id, u.audio.text, u.start, u.duration, u.custom) == (
        "007",
        "/a.wav",
        1.125,
        61.375,
        None,
    )
    assert u.supervisions == [{"text": "a, b"}]


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_whatever_the_csv_module_writes(tmp_path, delimiter, quoting):
    @given(st.lists(st.text('aé ,;"\t\n', max_size=8).map(str.strip), min_size=1, max_size=4))
    def check(texts):
        if (delimiter, quoting) == ("\t", csv.QUOTE_MINIMAL):  # ambiguous: see the next test
            assume(not any("\t" in text and "\n" in text for text in texts))
        with (tmp_path / "m.csv").open("w", newline="", encoding="utf-8") as file:
            rows = [("path", "text", "speaker"), *(("/a.wav", text, "s") for text in texts)]
            csv.writer(file, delimiter=delimiter, quoting=quoting).writerows(rows)
        assert [u.supervisions[0]["text"] for u in read(tmp_path / "m.csv")] == texts

    check()


def test_a_quoted_tab_and_line_break_that_pass_for_a_row(tmp_path):
    content = 'path\ttext\tspeaker\na.wav\t"one\ttwo\nthree"\ts\n'
    assert "line 3: it has 2 field(s)" in refusal(save(tmp_path, {"m.tsv": content}))


def test_common_voice(tmp_path):
    sentences = ['"Never closed, he said.', '"All of it, quoted."', 'Ends so."', '"A ""b"" c"']
    rows = "".join(f"c{n}\tcv_{n}.mp3\t{s}\t2\t\ten\t\n" for n, s in enumerate(sentences))
    header = "client_id\tpath\tsentence\tup_votes\tgender\tlocale\tsegment\n"
    listing = placed(save(tmp_path, {"train.tsv": header + rows, "clips/cv_0.mp3": ""}))
    assert [u.supervisions[0]["text"] for u, _ in listing] == [*sentences[:3], 'A "b" c']
    last, where = listing[-1]
    assert (last.id, last.audio.text, last.speaker) == (
        "cv_3",
        str(tmp_path / "clips/cv_3.mp3"),
        "c3",
    )
    assert (last.custom, last.supervisions[0]["language"]) == ({"up_votes": "2"}, "en")
    assert where == f"{tmp_path}/train.tsv line 5"


def test_a_duration_alone_is_a_hint(tmp_path):
    [u] = read(save(tmp_path, {"m.csv": "path,duration,channel\na.wav,3.9,1\n"}))
    assert (u.id, u.duration, u.declared, u.crop, u.channel) == ("a-1", None, 3.9, False, 1)


@pytest.mark.parametrize("base", ["data/lists", "elsewhere", "data", "."])
def test_relative_paths(tmp_path, monkeypatch, base):
    files = {"data/lists/m.csv": "path\nau\\a.wav\n./au/b.wav\n", f"{base}/au/a.wav": ""}
    path = save(tmp_path, files | {"elsewhere/x": ""})
    monkeypatch.chdir(tmp_path / "elsewhere")
    assert [(u.id, u.audio.text) for u in read(path)] == [
        (f"au/{name}", str(tmp_path / base / f"au/{name}.wav")) for name in "ab"
    ]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("a.wav,soon,2,x", "start is 'soon'"),
        ("a.wav,-1,2,x", "start is '-1'"),
        ("a.wav,0,inf,x", "end is 'inf'"),
        ("a.wav,3,2,x", "before its start"),
        ("a.wav,,2,x", "no start"),
        ('a.wav,0,"1,234",x', "could mean 1.234 or 1234"),
        ("a.wav,0,2,one, two", "5 field(s)"),
        ("a.wav,0", "2 field(s)"),
        ('a.wav,0,2,"open\nb.wav,0,2,"x"', "quotes do not pair up"),
        (",0,2,total", "no audio file"),
        ("s3://bucket/a.wav,0,2,x", "local copy"),
    ],
)
def test_bad_rows_are_named(tmp_path, row, words):
    message = refusal(save(tmp_path, {"m.csv": f'path,start,end,text\nz.wav,0,1,"a\nb"\n{row}\n'}))
    assert "m.csv line 4: " in message
    assert words in message


def test_times_in_samples_are_noticed(tmp_path):
    content = "ID,duration,wav,start,stop\na,1.0,a.wav,0.0,16000.5\n"
    assert "`time_unit`" in refusal(save(tmp_path, {"m.csv": content}))


@pytest.mark.parametrize("names", ["startMs,endMs", "STARTTIMEMS,stopmsec", "Offset (ms),DurMs"])
def test_a_unit_needs_no_separator(tmp_path, names):
    [u] = read(save(tmp_path, {"m.csv": f"path,{names},offsets\na.wav,0,1500,7\n"}))
    assert (u.start, u.duration, u.custom) == (0, 1.5, {"offsets": "7"})


@pytest.mark.parametrize("name", ["start_sample", "End (samples)", "beginFrame"])
def test_bounds_in_samples_are_not_passed_over(tmp_path, name):
    message = refusal(save(tmp_path, {"m.csv": f"path,{name}\na.wav,8000\n"}))
    assert f"m.csv line 1: {name!r} is not in seconds" in message
    [u] = read(save(tmp_path, {"m.csv": f"path,{name},start,end\na.wav,8000,0.5,1\n"}))
    assert (u.start, u.custom) == (0.5, {name: "8000"})


def test_a_rerun_finds_audio_that_was_unpacked_late(demo, tmp_path):
    table = save(tmp_path, {"cv/train.tsv": "path\tsentence\na.flac\tten\n"})
    with pytest.raises(MelmillError, match="Verdict: fail"):
        mill(tmp_path / "out", corpus=table, max_rejected=1)
    save(tmp_path, {"cv/clips/a.flac": (demo / "audio/train/cards-001.flac").read_bytes()})
    assert mill(tmp_path / "out", corpus=table).report["verdict"] == "pass"
