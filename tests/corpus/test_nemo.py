import pytest

from tests.corpus.listing import json_lines, read, refusal, save


def test_fields(tmp_path):
    whole = {"audio_filepath": str(tmp_path / "x/a.wav"), "duration": 3.9, "speaker": 7, "k": [1]}
    part = {"text": " hi ", "audio_filepath": "/b.wav", "offset": 1.5, "duration": 2, "lang": "en"}
    first, second = read(save(tmp_path, {"m.json": json_lines(whole, part)}))
    assert (first.id, first.duration, first.declared, first.crop) == ("x/a", None, 3.9, True)
    assert (first.speaker, first.custom) == ("7", {"k": [1]})
    assert first.supervisions == [{"text": "", "speaker": "7"}]
    assert (second.start, second.duration, second.declared, second.crop) == (1.5, 2, None, True)
    assert second.supervisions == [{"text": " hi ", "language": "en"}]


def test_only_possible_names_are_watched(tmp_path):
    path = save(tmp_path, {"m.json": '{"audio": "a\\ud800.wav"}\n{"audio": "b\\u0000.wav"}\n'})
    watched = []
    assert len(read(path, watch=watched.append)) == 2
    assert set(watched) == {str(path)}


def test_ids_do_not_depend_on_other_lines(tmp_path):
    spans = [(0, 1), (0, 2.5), (2.5, None), (3, 0)]
    entries = [{"audio_filepath": "a.wav", "offset": o, "duration": d} for o, d in spans]
    ids = ["a-00000000-00001000", "a-00000000-00002500", "a-00002500-end", "a-00003000-end"]
    for order in (slice(None), slice(None, 1, -1)):
        utterances = read(save(tmp_path, {"m.json": json_lines(*entries[order])}))
        assert [(u.id, u.recording_id) for u in utterances] == [(i, "a") for i in ids[order]]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('{"audio_filepath": "a.wav", "dur', "not valid JSON"),
        ('{"audio_filepath": "a.wav"} {"audio_filepath": "b.wav"}', "nothing else"),
        ("[1]", "one {...} entry"),
        ('{"text": "x"}', "audio_filepath"),
        ('{"audio_filepath": []}', "no audio file"),
        ('{"audio_filepath": "a.wav", "offset": NaN}', "start is nan"),
        ('{"audio_filepath": "a.wav", "id": 1.50}', "in quotes"),
        ('{"audio_filepath": "a.wav", "channel": "left"}', "channel is 'left'"),
        ('{"audio_filepath": "a.wav", "video": {"width": 640}}', "take 'video' for an image"),
    ],
)
def test_bad_lines_are_named(tmp_path, line, words):
    message = refusal(save(tmp_path, {"m.jsonl": f'{{"audio_filepath": "z.wav"}}\n\n{line}\n'}))
    assert "m.jsonl line 3: " in message
    assert words in message
