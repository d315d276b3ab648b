import os

from tests.corpus.listing import read, refusal, save


def test_the_demo(demo):
    utterances = {utterance.id: utterance for utterance in read(demo / "audio")}
    assert len(utterances) == 10
    assert utterances["dev/cards-004"].supervisions == [{"text": "five five"}]
    assert utterances["dev/cards-004"].audio.text == str(demo / "audio/dev/cards-004.flac")


def test_ids_in_byte_order(tmp_path):
    audio = ["B.WAV", "a.b.Flac", "a.flac", "a.wav", "a/b.mp3", "a0.opus", "x.wav/y z.m4a", "é.sph"]
    others = ["._a.wav", ".hidden.wav", ".git/a.wav", "notes.md", "wav"]
    save(tmp_path, dict.fromkeys(audio[::-1] + others, ""))
    assert [u.id for u in read(tmp_path)] == ["B", "a.b", "a", "a", "a/b", "a0", "x.wav/y z", "é"]


def test_transcripts(tmp_path):
    texts = {"a.TXT": "\ufeffone\r\ntwo\r\n", "b.lab": "thrée".encode("utf-16"), "c.txt": ""}
    texts |= {"19-198.trans.txt": "19-198-0001 IT WAS\n19-198-0002 GONE\n", "e.normalized.txt": "e"}
    save(tmp_path, texts | {f"{name}.flac": "" for name in ["19-198-0001", *"abcde"]})
    chapter, *rest = read(tmp_path)
    assert (chapter.speaker, chapter.supervisions) == ("19", [{"text": "IT WAS", "speaker": "19"}])
    assert [u.supervisions for u in rest] == [
        [{"text": t}] for t in ("one two", "thrée", "", "", "e")
    ]


def test_links_are_followed_but_not_round_in_circles(tmp_path):
    save(tmp_path, {"corpus/a/x.wav": "", "elsewhere/y.wav": ""})
    links = {"a/up": "..", "b": "../elsewhere", "self": "self", "gone.wav": "nowhere"}
    for name, target in links.items():
        (tmp_path / "corpus" / name).symlink_to(target)
    assert [u.id for u in read(tmp_path / "corpus")] == ["a/x", "b/y", "gone"]


def test_a_name_that_is_not_utf8(tmp_path):
    save(tmp_path, {os.fsdecode(b"caf\xe9.wav"): ""})
    [utterance] = read(tmp_path)
    assert utterance.id == r"caf\xe9"
    assert os.fsencode(utterance.audio.text).endswith(b"/caf\xe9.wav")


def test_everything_that_shapes_the_listing_is_watched(tmp_path):
    save(tmp_path, dict.fromkeys(["a/x.wav", "a/x.txt", "b/1-2.trans.txt", "c/README.txt"], ""))
    watched = []
    read(tmp_path, watch=watched.append)
    names = "", "a", "a/x.txt", "b", "b/1-2.trans.txt", "c"
    assert set(watched) == {str(tmp_path / name) for name in names}


def test_a_folder_without_audio(tmp_path):
    assert "no audio files" in refusal(tmp_path)
    assert "does not exist" in refusal(tmp_path / "typo")
