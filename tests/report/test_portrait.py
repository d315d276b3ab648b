"""`melmill show`."""

import struct
import zlib

import numpy as np
import pytest

from melmill import cli
from melmill.report.portrait import Panel
from tests.report.corpora import HOSTILE_IDS, HOSTILE_TEXT


@pytest.fixture
def show(capsys):
    def facts(output, *words):
        assert cli.main(["show", str(output.root), *map(str, words)]) == 0
        head, _, pictures = capsys.readouterr().out.partition("\n\n")
        return {line[:14].strip(): line[14:] for line in head.splitlines()}, pictures

    return facts


def test_the_facts_and_pictures_of_an_utterance(show, with_subsets):
    facts, pictures = show(with_subsets, "padded")
    stored = with_subsets.features()["padded"]
    assert (facts["findings"], facts["frames"]) == ("digital_silence", str(len(stored)))
    assert (facts["text"], facts["subsets"].split(", ")[0]) == ("some words", "clean")
    assert f"raw: {len(stored)} x 80, from {stored.min():.3g} to {stored.max():.3g}" in pictures
    waveform = pictures.splitlines()[1:10]
    assert len(waveform[4]) > 1.5 * max(map(len, waveform[:4])) > 0, "its second half is silent"


def test_the_png_has_a_band_for_each_picture(show, planted, tmp_path):
    show(planted, "silent", "--png", tmp_path / "a.png")
    content = (tmp_path / "a.png").read_bytes()
    width, height = struct.unpack(">II", content[16:24])
    pixels = zlib.decompressobj().decompress(content.partition(b"IDAT")[2])
    assert (width, height, len(pixels)) == (1000, 3 * 164, height * (width + 1))


def test_low_bins_are_at_the_bottom_and_time_runs_right():
    values = np.zeros((100, 40))
    values[50:, :10] = 1
    assert (Panel("", values).shades(2, 4) > 0).tolist() == [[0, 0], [0, 0], [0, 0], [0, 1]]


def test_odd_text_is_shown_as_it_is_and_a_rejection_with_its_reason(show, hostile):
    for name in HOSTILE_IDS:
        facts, _ = show(hostile, name)
        assert (facts["speaker"], facts["text"]) == (name.replace("\t", "\\t"), HOSTILE_TEXT)
    facts, pictures = show(hostile, "007 ")
    assert facts["rejected"].startswith("missing")
    assert "the audio cannot be read" in pictures


@pytest.mark.parametrize(
    ("words", "message"),
    [(["nobody"], "'nobody' is not in train or dev"), (["silent", "--split=dev"], "not in dev")],
)
def test_an_unknown_id_is_refused(planted, capsys, words, message):
    assert cli.main(["show", str(planted.root), *words]) == 1
    assert message in capsys.readouterr().err
