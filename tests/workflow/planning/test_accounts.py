"""What planning says of a listing, what it doubts, and where it stops."""

import json
import re

import lhotse
import numpy as np
import pytest
import soundfile
import yaml

from melmill.config.load import load_settings
from melmill.errors import ConfigError, CorpusError
from melmill.workflow.planning.planner import Planner
from tests.corpus.listing import json_lines, save
from tests.harness import mill, snakemake

NOISE = np.random.default_rng(0).uniform(-0.3, 0.3, (2, 16000))


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "corpus").mkdir()
    for name, samples in zip("ab", NOISE, strict=True):
        soundfile.write(folder / f"{name}.wav", samples, 16000)
    return folder


def accounts(corpus, **config):
    settings = load_settings({"corpus": corpus, "output": "/none/out", **config})
    return Planner(settings, 1).plan.inventory.accounts


def account(path, **source):
    return accounts({"path": str(path), **source})["train"]


def nemo(offset, duration):
    return {"audio_filepath": "a.wav", "offset": offset, "duration": duration}


def doubts(path, **source):
    return " ".join(f"{d['cause']}. {d['cure']}" for d in account(path, **source)["doubts"])


@pytest.mark.parametrize(
    ("content", "words", "columns"),
    [
        (
            "path,start,x\na.wav,0.1,0.5",
            "start has no end.* x .*`columns: {end: null}`",
            {"end": None},
        ),
        ("path,from,to\na.wav,0.1,0.5", "from, to are unused", {"start": "from", "end": "to"}),
        ("path,tmin,tmax\na.wav,0.1,0.5", "tmin, tmax .*`columns: {start: null}`", {"start": None}),
        ("id,path\nu,a.wav\nv,b.wav\nw,a.wav", "'u' and 'w' name one file", {"start": None}),
        ("path,said\na.wav,good morning", "`columns: {text: said}`", {"text": "said"}),
        ("path,said\na.wav,早上好", "`columns: {text: said}`", {"text": None}),
        ('{"path": "a.wav", "raw_text": "yes"}', "`columns: {text: raw_text}`", {"text": None}),
        ('{"path": "a.wav", "span": {"start": 0.5}}', "span.start are unused", {"start": None}),
        ('{"path": "a.wav", "meta": {"text": "yes"}}', "{text: meta.text}", {"text": "meta.text"}),
        ("path,from,to\na.wav,0.1s,0.5s\nb.wav,NA,-2", "from, to are unused", {"start": None}),
        ("path,start,offset,duration\na.wav,0,0.5,0.5", "there is start", {"start": "offset"}),
        ('{"path": "a.wav", "timestamp": [0, 1]}', "timestamp.0, timestamp.1", {"start": None}),
        ('{"path": "a.wav", "parts": [{"text": "hi"}]}', "parts.0.text", {"text": "parts.0.text"}),
        ("path,text,raw_text\na.wav,,good day", "raw_text has the sentences", {"text": "text"}),
        ("path,talker\na.wav,7", "`columns: {speaker: talker}`", {"speaker": "talker"}),
    ],
)
def test_a_doubt_and_the_setting_that_settles_it(folder, content, words, columns):
    path = save(folder, {"m": content})
    assert re.search(words, doubts(path))
    assert doubts(path, columns=columns) == ""


@pytest.mark.parametrize(
    "content",
    [
        "path,label,up_votes,recorded\na.wav,dog,2,2020-01-01 10:00",
        "id,path,channel,gender\nu,a.wav,0,f\nv,a.wav,1,m",
        "path,start,end,score,text,note\na.wav,0,0.5,3,hi,said twice\na.wav,0.5,1,3,ho,so so",
    ],
)
def test_no_doubt(folder, content):
    assert doubts(save(folder, {"m": content})) == ""


@pytest.mark.parametrize(
    ("header", "start", "end"),
    [
        ("start,length", "start", None),
        ("onset,offset", "onset", "offset"),
        ("segment_start,segment_end", "segment_start", "segment_end"),
        ("from,to", "from", "to"),
        ("tmin,tmax", "tmin", "tmax"),
        ("Begin Time - ss.msec,End Time - ss.msec", "Begin Time - ss.msec", "End Time - ss.msec"),
    ],
)
def test_bounds_under_other_names_stop_the_run_until_they_are_named(folder, header, start, end):
    path = save(folder, {"m.csv": f"path,{header}\na.wav,0,0.25\na.wav,0.25,0.5\nb.wav,NA,NA"})
    with pytest.raises(CorpusError, match=r"m\.csv line 1: .*`columns: {start"):
        account(path)
    columns = {"start": start} | ({"end": end} if end else {"duration": "length"})
    assert account(path, columns=columns)["columns"] == {"audio": "path"} | columns


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("x/a.wav,0,1\nx/b.wav,0,1", r"line 2, .*x/a\.wav does not exist\. Set `root`"),
        ("x.zip:0:99,0,1", r"x\.zip:0:99 does not exist"),
        ("a.wav,100,500\nb.wav,0,90", r"reaches 500 s, but .* lasts 1 s\. .*`time_unit`"),
    ],
)
def test_rows_that_would_all_be_rejected_stop_planning(folder, rows, words):
    path = save(folder, {"m.csv": f"path,start,end\n{rows}\n"})
    with pytest.raises(CorpusError, match=words):
        account(path)
    assert accounts(str(path), max_rejected=1)
    assert account(save(folder, {"m.csv": f"path,start,end\n{rows}\nb.wav,0.5,1.2\n"}))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (
            '{"u": {"wav": "a.wav", "start": 0.25, "stop": 0.75}}',
            "lasts 3.125e-05 s. Set `time_unit`",
        ),
        (json_lines(nemo(0, 500), nemo(500, 400)), "reaches 500 s, .*`time_unit`"),
    ],
)
def test_so_do_objects_in_another_unit(folder, content, words):
    with pytest.raises(CorpusError, match=words):
        account(save(folder, {"m.json": content}))


def test_spans_run_to_the_end_where_their_toolkit_lets_them(folder):
    spans = [(0.25, 600), (0.25, 6.25), (0.25, 0.5), (0.25, 1), (3, 1), (0.75, 0.9)]
    entries = [nemo(*span) | {"id": f"n{n}"} for n, span in enumerate(spans)]
    files = {
        "nemo.json": json_lines(*entries),
        "brain.csv": "ID,duration,wav,start,stop\nbrain,1,b.wav,8000,90000",
        "table.csv": "id,path,start,end\nfar,b.wav,0.5,9\nnear,b.wav,0,0.25",
    }
    save(folder, files)
    corpus = {"path": [folder / name for name in files]}
    output = mill(folder / "out", corpus=corpus, max_rejected=1, cmvn={"mode": "none"})
    lengths = {name: cut["duration"] for name, cut in output.cuts().items()}
    assert lengths == {"n0": 0.75, "n1": 0.75, "n2": 0.5, "n3": 0.75, "brain": 0.5, "near": 0.25}
    counts = output.report["splits"]["train"]
    assert (counts["misdeclared"], counts["rejected_by_reason"]) == (3, {"out_of_bounds": 3})


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("file_name,text\nc.wav,hi", "metadata.csv"),
        ("file_name,text\nb.wav,one\nb.wav,two", "metadata.csv"),
        ("file_name,text,start,end\nb.wav,hi,0,0.5", "metadata.csv"),
        ('file_name,text\nb.wav,"hi', "line 2: its quotes do not pair up"),
    ],
)
def test_a_file_that_its_folders_table_does_not_label(folder, table, words):
    save(folder, {"a.txt": "hi", "metadata.csv": table})
    assert re.search(rf"1 file\(s\) have no text, though .*{words}", doubts(folder))
    save(folder, {"b.txt": "ho"})
    missing = f"the folder's tables list 1 missing file(s), such as {folder}/c.wav"
    left = f"{missing}. Fetch them, or remove their rows." if "c.wav" in table else ""
    assert doubts(folder) == left


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"metadata.csv": "path,text\na.wav,x\nb.wav,y\nc.wav,z"}, r"1 missing file.*/c\.wav"),
        ({"metadata.csv": "path,split\na.wav,train\nb.wav,test"}, "csv has test, train"),
        (
            {"metadata.csv": "path\ntrain/c.wav\ndev/d.wav", "train/c.wav": "", "dev/d.wav": ""},
            "csv has dev, train",
        ),
        ({"validated.tsv": "path\na.wav", "invalidated.tsv": "path\nb.wav"}, '"invalidated": '),
        ({"txt/train.yaml": ""}, "no text, though the folder holds txt/train.yaml"),
        ({"data.list": ""}, "no text, though the folder holds data.list"),
    ],
)
def test_doubts_of_a_folder(folder, files, words):
    save(folder, files)
    assert re.search(words, doubts(folder))


def test_must_c_outside_its_folders(folder):
    talk = "- {duration: 1, offset: 0, speaker_id: s, wav: a.wav}"
    path = save(folder, {"dev.yaml": talk, "dev.en": "hi"})
    assert (doubts(path), "text from dev.en" in account(path)["summary"]) == ("", True)
    save(folder, {"dev.es": "hola"})
    assert "which of dev.en, dev.es is spoken" in doubts(path)


@pytest.mark.parametrize("setting", [{"root": "/"}, {"time_unit": "samples"}])
def test_a_setting_that_a_folder_cannot_honour(folder, setting):
    with pytest.raises(CorpusError, match="has no meaning for a folder"):
        account(folder, **setting)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {f"{s}/DR1/FABC0/SA1.{e}": "" for s in ("TRAIN", "TEST") for e in ("WAV", "TXT")},
            {"train": "TRAIN", "test": "TEST"},
        ),
        (
            {f"{n}.tsv": "path\nx.wav" for n in ("de/train", "en/train", "en/dev")},
            {"train": ["de/train.tsv", "en/train.tsv"], "dev": "en/dev.tsv"},
        ),
    ],
)
def test_the_splits_that_a_folder_holds(folder, files, expected):
    save(folder, files)
    config = re.search("`(corpus: .*?)`", doubts(folder))[1].replace(f"{folder}/", "")
    assert yaml.safe_load(config) == {"corpus": expected}


def test_a_folder_tells_what_it_skipped(folder):
    save(folder, dict.fromkeys(["a.txt", "a.pcm", "c.pcm", "d.PCM", "README", ".hidden"], "hi"))
    assert account(folder)["skipped"] == {".pcm": 3, "without extension": 1}
    assert "may hold audio were skipped: 2 .pcm" in doubts(folder)


def test_a_folder_with_no_text_but_a_table(folder):
    save(folder, {"lists/said.csv": "a,hi", "README.txt": ""})
    assert "no text, though the folder holds lists/said.csv." in doubts(folder)
    assert doubts(folder, columns={"text": None}) == ""
    with pytest.raises(CorpusError, match="no table of labels"):
        account(folder, columns={"text": "said"})


@pytest.mark.parametrize("in_folders", [False, True])
def test_the_config_that_is_printed_keeps_the_splits_apart(folder, in_folders):
    for split, name in ("train", "a.wav"), ("test", "b.wav"):
        table = f"{split}/metadata.csv" if in_folders else f"{split}.csv"
        path = save(folder, {table: f"file_name,text\n{name},hi\n"})
        (folder / name).rename(path.with_name(name))
    config = yaml.safe_load(re.search("`(corpus: .*)`", doubts(folder))[1])
    apart = accounts(config["corpus"])
    assert {split: own["doubts"] for split, own in apart.items()} == {"train": [], "test": []}


@pytest.mark.parametrize("pattern", ["(", "no group"])
def test_a_bad_speaker_pattern(folder, pattern):
    with pytest.raises(ConfigError, match=r"corpus\.train\.speaker_pattern"):
        account(folder, speaker_pattern=pattern)


def test_the_terminal_is_told(folder):
    path = save(folder, {"m.txt": "a.wav|good morning|7\n"})
    config = {"corpus": {"path": path, "columns": {"audio": 1, "speaker": 3, "end": None}}}
    said = snakemake(folder, config, "--dry-run").said
    assert "train: read as a table; audio = 1, speaker = 3; unused: 2\n" in said
    assert "train: in doubt: there is no text, while 2 is unused. Set `columns: {text: 2}`" in said


def test_the_verdict_warns_of_a_doubt_until_it_is_gone(folder):
    save(folder, {"c.pcm": ""})
    output = mill(folder / "out", corpus=folder)
    assert [c["name"] for c in output.report["checks"] if c["status"] != "pass"] == ["listing"]
    page = (output.root / "report/index.html").read_text()
    assert "Read as a folder of audio; 1 file(s) skipped: 1 .pcm" in page
    (folder / "c.pcm").unlink()
    output = mill(folder / "out", corpus=folder)
    assert (output.ran, output.report["verdict"]) == (["report", "verdict"], "pass")


def test_a_cut_has_a_recording_only_if_lhotse_can_load_it(folder):
    codings = ["GSM610", "G721_32", "NMS_ADPCM_16", "IMA_ADPCM", "MS_ADPCM"]
    for coding in codings:
        soundfile.write(folder / f"{coding}.wav", NOISE[0], 16000, coding)
    cuts = lhotse.load_manifest(mill(folder / ".out", corpus=folder).manifest())
    loaded = {cut.id for cut in cuts if cut.has_recording and cut.load_audio().size}
    assert (len(cuts), loaded) == (7, {"a", "b", "IMA_ADPCM", "MS_ADPCM"})


def test_listings_from_other_toolkits(test_audio, tmp_path, monkeypatch):
    if not (cases := sorted(test_audio.glob("listings/*/expected.json"))):
        pytest.skip("the folder of more recordings has no listings/")
    for case in cases:
        monkeypatch.chdir(case.parent)
        expected, out = json.loads(case.read_text()), tmp_path / case.parent.name
        corpus = yaml.safe_load(case.with_name("config.yaml").read_text())["corpus"]
        if "refusal" in expected:
            with pytest.raises(CorpusError, match=expected["refusal"]):
                mill(out, corpus=corpus)
            corpus = {"path": corpus, "time_unit": "samples"}
        output = mill(out, corpus=corpus, cmvn={"mode": "none"})
        cuts = output.cuts()
        found = {"utterances": {name: round(16000 * c["duration"]) for name, c in cuts.items()}}
        for key in "text", "speaker":
            found[key] = {name: cut["supervisions"][0].get(key) for name, cut in cuts.items()}
        for key in found.keys() & expected.keys():
            assert found[key] == expected[key], case
        [check] = (check for check in output.report["checks"] if check["name"] == "listing")
        assert expected.get("warning", "no doubt") in check["found"], case
