"""Each benchmark runs to its end, on the CPU and at a tiny size. No speed is judged."""

import json
import re
from xml.etree import ElementTree

import pytest

from benchmarks.chart import LABELS
from tests import manual
from tests.conftest import program
from tests.harness import ROOT


def benchmark(command):
    return manual.run(f"CUDA_VISIBLE_DEVICES= python -m benchmarks.{command}", ROOT)


def test_bucket(tmp_path):
    sizes = "--corpora tar:0.01 --distinct-hours 0.005 --rounds 1 --delay 0"
    said = benchmark(f"bucket demo/audio/dev {sizes} --folder {tmp_path}")
    assert len(re.findall(r"\d% of the speed of a download by", said)) == 3


def test_chaos():
    assert "2 kills, 1 outputs identical" in benchmark("chaos --kills 2 --shard-hours 1")


def test_chart(tmp_path):
    speeds = {key: 1000 * number for number, key in enumerate(LABELS, 1)}
    (tmp_path / "speeds.json").write_text(json.dumps(speeds))
    benchmark(f"chart {tmp_path}/speeds.json {tmp_path}/speed.svg")
    texts = [text.text for text in ElementTree.parse(tmp_path / "speed.svg").findall("{*}text")]
    assert texts[1:] == [text for key in LABELS for text in (LABELS[key], f"{speeds[key]:,}")]


@pytest.mark.parametrize("codec", ["flac", "mp3"])
def test_decoders(codec):
    program("g++")
    sizes = "--hours 0.005 --distinct-hours 0.001 --repeats 1 --processes 1"
    said = benchmark(f"decoders demo/audio/dev --codec {codec} --emulate {sizes}")
    assert re.search(r"x soundfile\n +0\.01 +\d ", said)


def test_inputs():
    said = benchmark("inputs --lines 20 --calls 1")
    assert (said.count("us a file"), said.count("us an utterance")) == (6, 5)


def test_kernels():
    assert "| fbank, one CPU core |" in benchmark("kernels demo/audio/dev --cpu-hours 0.001")


def test_reader():
    said = benchmark("reader --hours 0.001 --timed-reads 2 --reads 10 --utterances 20")
    assert "FeatureDataset[position]" in said
    assert "first id in" in said


def test_scale():
    said = benchmark("scale --utterances 30 --cores 1")
    steps = re.findall(r"(?m)^  (\S.*?) +[\d.]+ s +[\d.]+ GB$", said)
    assert steps == ["plan", "publish_raw", "report", "rerun", "all but the rerun"]


def test_workflow(tmp_path):
    """Kaldi's section is left out: it runs programs from the PATH."""
    sizes = f"--scale 0.0001 --rounds 1 --cores 2 --ram {tmp_path} --disk {tmp_path}"
    said = benchmark(f"workflow demo/audio/dev --no-gpu {sizes} --only compact opus opus_hours")
    assert "against soundfile, opus, hours long" in said
    assert "against lhotse, opus, hours long" in said
    assert re.search(r"lhotse, lilcom on the cores +[\d,]+x", said)
