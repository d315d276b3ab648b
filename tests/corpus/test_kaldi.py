import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from melmill.audio import Command, File
from melmill.corpus import read_corpus
from melmill.corpus.kaldi_table import KaldiTable
from tests.corpus.listing import read, refusal, save

SEGMENTED = {
    "wav.scp": "r1 /a b.wav\nr2\tsox b.wav -t wav - |\n",
    "segments": "u1 r1 0.5 1.75\nu2 r2 2 -1\nu3 r1 0 1 1\n",
    "text": "u3 third  one\nu1\nunused text\n",
    "utt2spk": "u1 s1\nu2 s2\nu3 s1\n",
    "spk2gender": "s1 f\n",
    "utt2lang": "u2 en\n",
    "reco2dur": "r1 4\nr2 5\n",
    "spk2warp": "s1 0.9\ns2 1.1\n",
}


def test_segments(tmp_path):
    save(tmp_path, SEGMENTED)
    watched = []
    utterances = read(tmp_path, allow_commands=True, watch=watched.append)
    assert [u[:6] for u in utterances] == [
        ("u1", File("/a b.wav"), None, 0.5, 1.25, 4),
        ("u2", Command("sox b.wav -t wav -"), None, 2, None, 5),
        ("u3", File("/a b.wav"), 1, 0, 1, 4),
    ]
    assert [(u.recording_id, u.speaker, u.warp, *u.supervisions) for u in utterances] == [
        ("r1", "s1", 0.9, {"text": "", "speaker": "s1", "gender": "f"}),
        ("r2", "s2", 1.1, {"text": "", "speaker": "s2", "language": "en"}),
        ("r1", "s1", 0.9, {"text": "third  one", "speaker": "s1", "gender": "f"}),
    ]
    assert set(watched) == {str(tmp_path / name) for name in ["", *SEGMENTED]}


def test_whole_recordings(tmp_path, monkeypatch):
    files = {"d/wav.scp": "a a.wav\nb b.wav\n", "d/spk2utt": "s b a\n", "d/utt2dur": "b 2.5\n"}
    save(tmp_path, files | {"d/utt2warp": "a 0.8\nb 1\n", "a.wav": "", "d/a.wav": ""})
    monkeypatch.chdir(tmp_path)
    assert [
        (u.audio.text, u.speaker, u.duration, u.declared, u.warp) for u in read(tmp_path / "d")
    ] == [
        (str(tmp_path / "a.wav"), "s", None, None, 0.8),
        (str(tmp_path / "b.wav"), "s", None, 2.5, 1),
    ]


@pytest.mark.parametrize(
    ("entries", "channels"),
    [
        (("sph2pipe -c 1 x.sph |", "sph2pipe -c 2 x.sph |"), [None, None]),
        (("/x-A.wav", "/x-B.wav"), [None, None]),
        (("/x.wav", "/x.wav"), [0, 1]),
    ],
)
def test_a_side_is_a_channel_only_of_a_shared_file(tmp_path, entries, channels):
    sides = "x-A x A\nx-B x B\n"
    save(tmp_path, {"wav.scp": "x-A {}\nx-B {}".format(*entries), "reco2file_and_channel": sides})
    assert [u.channel for u in read(tmp_path, allow_commands=True)] == channels


def test_commands_need_permission(tmp_path):
    message = refusal(save(tmp_path, SEGMENTED))
    assert "wav.scp line 2" in message
    assert "allow_commands" in message


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("segments", "u1 r1 0\n", "segments line 1: it must read"),
        ("segments", "u1 r9 0 1\n", "segments line 1: the recording r9"),
        ("segments", "u1 r1 2 1\n", "segments line 1: it ends at 1 s"),
        ("segments", "u1 r1 0 1\nu2 r1 1 2\nu1 r1 2 3\n", "segments line 1 and in"),
        ("wav.scp", "r1 /a.wav\nr2 /b.wav\nr1 /c.wav\n", "wav.scp line 3: r1 is also on line 1"),
        ("wav.scp", "r1\n", "wav.scp line 1: no audio"),
        ("text", "u1 a\nu2 b\nu3 c\nu1 d\n", "text line 4: u1 is also on line 1"),
        ("utt2spk", "u1 s1\n", "segments line 2: u2 has no speaker"),
        ("spk2warp", "s1 1\n", "s2 has no factor"),
        ("spk2warp", "s2 1\ns1 high\n", "spk2warp line 2"),
    ],
)
def test_faults_are_named(tmp_path, name, content, words):
    assert words in refusal(save(tmp_path, SEGMENTED | {name: content}), allow_commands=True)


def test_a_table_is_a_dictionary_in_any_order(tmp_path):
    @given(st.lists(st.sampled_from("abcdef"), unique=True), st.text("abcdefg"))
    def check(keys, asked):
        table = KaldiTable(str(save(tmp_path, {"t": "".join(f"{k} {k}!\n" for k in keys)})))
        assert [table.get(k) for k in asked] == [f"{k}!" if k in keys else None for k in asked]
        table.check_unique()

    check()


def test_files_in_the_same_order_are_not_held_in_memory(tmp_path):
    lines = "".join(f"u{n} /{'x' * 400}\n" for n in range(5000))
    save(tmp_path, dict.fromkeys(["wav.scp", "text", "utt2spk"], lines))
    tracemalloc.start()
    count = sum(1 for _ in read_corpus({"path": str(tmp_path)}, lambda path: None, False))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 5000
    assert peak < len(lines) / 2
