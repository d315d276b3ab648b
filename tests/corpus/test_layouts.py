"""Each toolkit's listing, and what `columns`, `time_unit` and `root` make of any other."""

import json

import numpy as np
import pytest
import soundfile

from tests.corpus.listing import json_lines, read, refusal, save

RATE = 8000


@pytest.fixture
def folder(tmp_path):
    for name in "a.wav", "b.wav", "wavs/LJ-1.wav", "deep/er/c.wav", "en-de/data/dev/wav/t.wav":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(tmp_path / name, np.zeros(2 * RATE), RATE)
    return tmp_path


def told(folder, files, **hints):
    """Each utterance's id, file, start, duration, text and speaker."""
    found = []
    for u in read(save(folder, files), **hints):
        file, text = u.audio.text.removeprefix(f"{folder}/"), u.supervisions[0]["text"]
        found.append((u.id, file, u.start, u.duration, text, u.speaker))
    return found


WHOLE, PART = ("u", "a.wav", 0, None, "hi there", "s"), ("u", "a.wav", 0.5, 1, "hi there", "s")
REST = ("u", "a.wav", 0.5, None, "hi there", "s")
SAID = {"words": "hi there", "spk_id": "s"}
OLD = (
    "ID, duration, wav, wav_format, wav_opts, spk_id, wrd\n\nu, 2.0, a.wav, wav, {}, s, hi there\n"
)
BOUNDED = "ID,duration,wav,start,stop,spk_id,wrd\nu,{},a.wav,{},{},s,hi there\n"
FAIRSEQ = "id\taudio\tn_frames\t{}\tspeaker\nu\t{}\t8000\t{}\ts\n"
NEMO = {"id": "u", "audio_filepath": "a.wav", "text": "hi there", "speaker": "s"}


def keyed(wav, indent=2, **more):
    return {"m.json": json.dumps({"u": {"wav": wav, "length": 2, **SAID, **more}}, indent=indent)}


LAYOUTS = {
    "speechbrain csv": (
        {"m.csv": "ID,duration,wav,spk_id,wrd\nu,2,$data_root/a.wav,s,hi there"},
        WHOLE,
    ),
    "speechbrain samples": ({"m.csv": BOUNDED.format(2.0, 4000, 12000)}, PART),
    "speechbrain seconds": ({"m.csv": BOUNDED.format(1.0, 0.5, 1.5)}, PART),
    "speechbrain whole seconds": ({"m.csv": BOUNDED.format(1, 1, 2)}, (*PART[:2], 1, *PART[3:])),
    "speechbrain stop at start": ({"m.csv": BOUNDED.format(2.0, 4000, 4000)}, REST),
    "speechbrain stop beyond": ({"m.csv": BOUNDED.format(2.0, 4000, 90000)}, REST),
    "speechbrain short and to the end": ({"m.csv": BOUNDED.format(0.8, 4000, 4000)}, REST),
    "speechbrain both units": (
        {"m.csv": BOUNDED.format(2, 4000, "12000,1.5").replace("stop", "stop,end_time")},
        PART,
    ),
    "speechbrain any placeholder": (keyed("{ROOT}/a.wav"), WHOLE),
    "speechbrain old under another name": (
        {"m.csv": OLD.format("frames:8000 start:4000").replace(" wav", " mix_wav")},
        PART,
    ),
    "speechbrain old": ({"m.csv": OLD.format("")}, WHOLE),
    "speechbrain old bounds": ({"m.csv": OLD.format("start:4000 stop:12000")}, PART),
    "speechbrain json": (keyed("{data_root}/a.wav"), WHOLE),
    "speechbrain json on a line": (keyed("a.wav", None), WHOLE),
    "speechbrain json bounds": (keyed({"file": "a.wav", "start": 4000, "stop": 12000}), PART),
    "speechbrain json files": (keyed({"files": ["a.wav", "b.wav"], "start": 4000}), REST),
    "speechbrain json bounds beside": (keyed("a.wav", start=4000, stop=12000), PART),
    "speechbrain json without bounds": (keyed({"files": "a.wav"}), WHOLE),
    "speechbrain object on a line": (
        {"m.jsonl": json_lines({"wav": {"file": "a.wav", "start": 4000}, "id": "u", **SAID})},
        REST,
    ),
    "fairseq quotes": (
        {"m.tsv": FAIRSEQ.format("tgt_text", "a.wav", '"hi, there"')},
        (*WHOLE[:4], '"hi, there"', "s"),
    ),
    "fairseq": ({"m.tsv": FAIRSEQ.format("tgt_text", "a.wav", "hi there")}, WHOLE),
    "fairseq slice": ({"m.tsv": FAIRSEQ.format("tgt_text", "a.wav:4000:8000", "hi there")}, PART),
    "fairseq translation": (
        {"m.tsv": FAIRSEQ.format("tgt_text\tsrc_text", "a.wav", "hallo\thi there")},
        WHOLE,
    ),
    "wav2vec": (
        {"m.tsv": "deep\ner/c.wav\t16000\n", "m.wrd": "HI THERE\n"},
        ("er/c", "deep/er/c.wav", 0, None, "HI THERE", None),
    ),
    "wav2vec letters": (
        {"m.tsv": "deep/er\nc.wav\t16000\n", "m.ltr": "H I | Y O U |\n"},
        ("c", "deep/er/c.wav", 0, None, "HI YOU", None),
    ),
    "wav2vec phones, with no folder": (
        {"m.tsv": "\na.wav\t16000\n", "m.phn": "h aI\n"},
        ("a", "a.wav", 0, None, "h aI", None),
    ),
    "wav2vec in a folder named like a column": (
        {"m.tsv": "audio\t\nd.wav\t16000\n", "audio/d.wav": ""},
        ("d", "audio/d.wav", 0, None, "", None),
    ),
    "nemo files": ({"m.json": json_lines(NEMO | {"audio_filepath": ["a.wav", "b.wav"]})}, WHOLE),
    "nemo text file": (
        {"m.json": '{"audio_filepath": "a.wav", "text_filepath": "t"}', "t": "hi there\n"},
        ("a", *WHOLE[1:5], None),
    ),
    "funasr": (
        {"m.jsonl": json_lines({"key": "u", "source": "a.wav", "target": "hi there"})},
        (*WHOLE[:5], None),
    ),
    "wenet": (
        {"data.list": '{"key": "u", "wav": "a.wav", "txt": "hi there", "start": 0.5, "end": 1.5}'},
        (*PART[:5], None),
    ),
    "espnet": ({"wav.scp": "u a.wav b.wav", "text": "u hi there", "utt2spk": "u s"}, WHOLE),
    "coqui": ({"m.csv": "audio_file|text|speaker_name\na.wav|hi there|s"}, ("a", *WHOLE[1:])),
    "hugging face": (
        {"m.jsonl": json_lines({"audio": {"path": "a.wav", "bytes": None}, "id": "u", **SAID})},
        WHOLE,
    ),
    "hugging face under data": ({"m.json": json.dumps({"version": "1", "data": [NEMO]})}, WHOLE),
    "under another key": ({"m.json": json.dumps({"utterances": [NEMO]})}, WHOLE),
    "by ids under a key": ({"m.json": json.dumps({"utts": {"0": NEMO}})}, WHOLE),
    "between spaces": ({"m.txt": "id path speaker text\nu a.wav  s hi there\n\n"}, WHOLE),
    "ljspeech like a header": (
        {"metadata.csv": "LJ-1|Audio.|Audio.|7\n"},
        ("LJ-1", "wavs/LJ-1.wav", 0, None, "Audio.", None),
    ),
    "hugging face file names": (
        {"m.jsonl": json_lines({"file_names": ["a.wav", "b.wav"], "id": "u", **SAID})},
        WHOLE,
    ),
    "ljspeech": (
        {"metadata.csv": 'LJ-1|"Hi, 2"|"Hi, two"\n'},
        ("LJ-1", "wavs/LJ-1.wav", 0, None, '"Hi, 2"', None),
    ),
    "must-c": (
        {
            "en-de/data/dev/txt/dev.yaml": "- {duration: 1, offset: .5, speaker_id: s, wav: t.wav}",
            "en-de/data/dev/txt/dev.en": "hi there\n",
            "en-de/data/dev/txt/dev.de": "hallo\n",
        },
        ("t-00000500-00001500", "en-de/data/dev/wav/t.wav", *PART[2:]),
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(folder, layout):
    files, expected = LAYOUTS[layout]
    assert told(folder, files) == [expected]


@pytest.mark.parametrize("layout", ["nemo files", "espnet"])
def test_a_file_for_each_channel(folder, layout):
    path = save(folder, LAYOUTS[layout][0])
    assert [(u.audio.text, u.channel) for u in read(path, channel=1)] == [(f"{folder}/b.wav", 0)]
    assert "none for channel 2" in refusal(path, channel=2)


def test_members_that_go_by_offset_have_ids_of_their_own(folder):
    path = save(folder, {"m.tsv": ".\nx.zip:0:9\t1\nx.zip:9:9\t1\n"})
    assert [u.id for u in read(path)] == ["x-0", "x-9"]


def test_the_sides_of_a_call(folder):
    rows = "ID,duration,start,stop,channel,wav\nu,1,0,8000,A,a.wav\nv,1,0,8000,B,a.wav"
    assert [u.channel for u in read(save(folder, {"m.csv": rows}))] == [0, 1]


def test_an_object_on_one_line_is_parsed_once(folder, monkeypatch):
    parsed, decode = [], json.JSONDecoder.raw_decode
    path = save(folder, keyed("a.wav", None))
    monkeypatch.setattr(
        json.JSONDecoder, "raw_decode", lambda *a, **k: parsed.append(1) or decode(*a, **k)
    )
    assert (len(read(path)), len(parsed)) == (1, 1)


def test_a_layout_takes_no_field_where_a_usual_name_serves(folder):
    fields = {"text_filepath": "gone.txt", "source": "web", "target": "x", "key": "k"}
    [utterance] = read(save(folder, {"m.json": json_lines(NEMO | fields)}))
    assert (utterance.supervisions[0]["text"], utterance.custom) == ("hi there", fields)


NAMES = {"audio": "clip", "id": "n", "text": "said", "speaker": "who", "start": "onset"}
NESTED = {"n": "u", "clip": {"at": ["a.wav"]}, "said": "hi there", "who": "s", "onset": 500}


@pytest.mark.parametrize(
    ("content", "columns", "unit"),
    [
        ("n,clip,onset,offset,said,who\nu,a.wav,0.5,1.5,hi there,s", {"end": "offset"}, None),
        ("n;clip;onset;len;said;who\nu;a.wav;4000;8000;hi there;s", {"duration": "len"}, "samples"),
        (json_lines(NESTED | {"to": 1500}), {"audio": "clip.at.0", "end": "to"}, "milliseconds"),
        (
            "u|a.wav|hi there|s|0.5|1.5",
            dict(zip(["id", "audio", "text", "speaker", "start", "end"], "123456", strict=True)),
            None,
        ),
        (
            "u a.wav s 0.5 1.5 hi there",
            dict(zip(["id", "audio", "speaker", "start", "end", "text"], "123456", strict=True)),
            None,
        ),
    ],
)
def test_the_config_can_say_it(folder, content, columns, unit):
    files = {"far/from/the/audio/m": content}
    assert told(folder, files, columns=NAMES | columns, time_unit=unit, root=str(folder)) == [PART]


def test_root_replaces_the_first_line_of_wav2vec(folder):
    [utterance] = read(save(folder, {"m.tsv": "/gone\nc.wav\t1\n"}), root=f"{folder}/deep/er")
    assert utterance.audio.text == f"{folder}/deep/er/c.wav"


@pytest.mark.parametrize(
    ("files", "hints", "words"),
    [
        ({"m.csv": "path,a\na.wav,1"}, {"columns": {"text": "b"}}, "'b', but there are path, a"),
        ({"m.json": '{"clip": "a.wav"}'}, {}, "`columns: {audio: NAME}`"),
        ({"m.csv": "clip\na.wav"}, {}, "`columns: {audio: NAME}`"),
        ({"m.csv": "wav,start,stop\na.wav,0,8000"}, {}, "`time_unit`"),
        ({"wav.scp": "u a.wav"}, {"time_unit": "samples"}, "no meaning for a Kaldi"),
        ({"m.csv": "path\na.wav"}, {"short_ids": True}, "`short_ids` has no meaning"),
        ({"m.tsv": ".\na.wav\t1\nb.wav\t1\n", "m.wrd": "HI\n"}, {}, "m.wrd line 2: the texts"),
        (
            {"m.json": '{\n"u": {"wav": "a.wav"},\n"u": {"wav": "b.wav"}}'},
            {},
            "repeats the key 'u'",
        ),
        ({"m.csv": "path,duration\na.wav,2\nb.wav,2\nTotal,4"}, {}, "line 4: 'Total' is no audio"),
        ({"m.csv": "ID,duration,s1_wav,s2_wav\nu,2,a.wav,b.wav"}, {}, "among ID, duration, s1_wav"),
        ({"m.json": '{"audio": {"path": "a.wav", "offset": 1}}'}, {}, "{audio: audio.NAME}"),
        ({"m.csv": "path\na.wav".encode("utf-32")}, {}, "no text in UTF-8 or UTF-16"),
        ({"m.csv": 'path,text\na.wav,"so\nb.wav,and"\n'}, {}, "joins the rows up to line 3"),
        ({"m.csv": 'path,text\na.wav,"so\nb.wav:0:9,and"\n'}, {}, "joins the rows"),
        ({"m.csv": 'path,text\na.wav,"so\nx/b,and"\n', "x/b": ""}, {}, "joins the rows"),
        ({"m.csv": "path,start,end,offset\na.wav,1,2,0"}, {}, "offset would be the start"),
        ({"m.csv": "path\na.wav"}, {"time_unit": "samples"}, "no column is taken for a time"),
        ({"m.csv": 'text,path\n"so,a.wav\nand",b.wav\n'}, {}, "joins the rows up to line 3"),
    ],
)
def test_refusals(folder, files, hints, words):
    assert words in refusal(save(folder, files), **hints)


FOLDERS = {
    "hugging face": ("d/a.wav", {"metadata.csv": "file_name,transcription\nd/a.wav,hi"}, None),
    "hugging face lines": (
        "d/a.wav",
        {"d/metadata.jsonl": '{"file_name": "a.wav", "text": "hi"}'},
        None,
    ),
    "hugging face under a name": (
        "d/a.wav",
        {"metadata.csv": "in_file_name,text\n.\\d\\a.wav,hi"},
        None,
    ),
    "timit converted": ("dr1/mabc0/SA1.WAV.wav", {"dr1/mabc0/SA1.txt": "0 46797 hi"}, "mabc0"),
    "timit flattened": ("DR1_SA1.wav", {"DR1_SA1.txt": "0 46797 hi"}, None),
    "ljspeech": ("wavs/LJ-1.wav", {"metadata.csv": "LJ-1|hi|hi"}, None),
    "common voice": ("clips/a.mp3", {"dev.tsv": "client_id\tpath\tsentence\ns\ta.mp3\thi"}, "s"),
    "mls": ("dev/audio/7/8/7_8_01.flac", {"dev/transcripts.txt": "7_8_01\thi"}, "7"),
    "vctk": ("wav48_silence_trimmed/p2/p2_01_mic1.flac", {"txt/p2/p2_01.txt": "hi\n"}, "p2"),
    "timit": ("DR1/FABC0/SX12.WAV", {"DR1/FABC0/SX12.TXT": "0 46797 hi\n"}, "FABC0"),
    "transcript first": (
        "a.wav",
        {"a.txt": "hi", "metadata.csv": "path,text,spk\na.wav,no,s"},
        "s",
    ),
    "damaged table": ("a.wav", {"a.txt": "hi", "metadata.csv": b"\xff\xfd"}, None),
}


@pytest.mark.parametrize("layout", FOLDERS)
def test_a_folder_keeps_its_ids_and_gets_its_labels(tmp_path, layout):
    audio, files, speaker = FOLDERS[layout]
    save(tmp_path, files | {audio: ""})
    found = [(u.id, u.supervisions[0]["text"], u.speaker) for u in read(tmp_path)]
    assert found == [(audio.rpartition(".")[0], "hi", speaker)]


def test_a_file_needs_no_extension_where_it_exists(folder):
    assert len(read(save(folder, {"m.csv": "path\na.wav\nTotal", "Total": ""}))) == 2


def test_numbers_stay_in_a_text_outside_timit(tmp_path):
    save(tmp_path, {"a.wav": "", "a.txt": "0 46797 hi"})
    assert read(tmp_path)[0].supervisions == [{"text": "0 46797 hi"}]


def test_short_ids_and_speakers_from_the_path(tmp_path):
    save(tmp_path, {"id7/clip/a.wav": ""})
    [u] = read(tmp_path, short_ids=True, speaker_pattern="^(.+?)/")
    assert (u.id, u.speaker, u.supervisions) == ("a", "id7", [{"text": "", "speaker": "id7"}])
    assert "finds no speaker in 'id7/clip/a'" in refusal(tmp_path, speaker_pattern="(x)")


def test_a_phones_recording_counts_unless_it_was_converted(tmp_path):
    save(tmp_path, dict.fromkeys(["a.3gp", "a.wav", "b.3gp", "c.weba"], ""))
    assert [u.audio.text.rpartition("/")[2] for u in read(tmp_path)] == ["a.wav", "b.3gp", "c.weba"]
