from functools import reduce

import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st

from melmill.audio import levels
from melmill.features.backends.cuda.compiler import compile_cubin
from melmill.features.backends.cuda.levels import kernel
from melmill.features.backends.cuda.torch_gpu import Gpu
from melmill.features.backends.numba import levels as in_numba
from melmill.features.frontend import Frontend
from melmill.features.ragged import Ragged
from melmill.pipeline.meter import Meter
from melmill.store.index import Index
from tests.emulator import Emulator, SanitizedEmulator
from tests.harness import mill


def noise(count, seed=0):
    """Loud enough to clip."""
    values = np.random.default_rng(seed).normal(300, 15000, count)
    values[count // 3 : count // 2] = 0
    return values.clip(-32768, 32767).astype(np.int16)


def measure(samples, position=0):
    return in_numba.measure(samples, np.array([0]), np.array([len(samples)]), position)[0]


def obvious(samples):
    values, weights = samples.tolist(), levels.weights().tolist()
    keys = levels._scrambled(np.arange(len(values) // levels.TILE + 1)).tolist()
    hashed = sum(
        x * weights[at % levels.TILE] * (keys[at // levels.TILE] | 1) for at, x in enumerate(values)
    )
    return [
        len(values),
        sum(values),
        sum(x * x for x in values),
        values.count(0),
        (hashed + 2**63) % 2**64 - 2**63,
        *(n for extreme in (max(values), min(values)) for n in (extreme, values.count(extreme))),
    ]


@pytest.mark.parametrize("count", [1, 2, 4095, 4096, 4097, 65536, 70001])
def test_levels_are_exact(count):
    assert measure(noise(count)).tolist() == obvious(noise(count))


@given(st.lists(st.integers(0, 80000), max_size=4))
def test_blocks_add_up_to_the_whole(cuts):
    samples, starts = noise(80000), [0, *sorted(cuts)]
    parts = map(measure, np.split(samples, starts[1:]), starts)
    assert reduce(levels.combine, parts).tolist() == measure(samples).tolist()


def test_floats_count_as_the_nearest_16_bit_sample():
    samples = noise(5000)
    floats = (samples + np.float32(0.3)) / np.float32(32768)
    floats[samples == 32767], floats[samples == -32768] = 7, -1e30
    assert measure(floats).tolist() == measure(samples).tolist()


def test_the_hash_sees_order():
    samples = noise(3 * levels.TILE)
    variants = samples, samples[::-1], np.roll(samples, 1), np.roll(samples, levels.TILE)
    assert len({measure(x).view(levels.LEVELS)["hash"].item() for x in variants}) == 4


@pytest.mark.parametrize("position", [0, 2**33 + 4090])
@pytest.mark.parametrize("floats", [False, True])
@pytest.mark.parametrize(
    "launcher", [Emulator, SanitizedEmulator, pytest.param(Gpu, marks=pytest.mark.gpu)]
)
def test_the_kernel_equals_its_twin(launcher, floats, position):
    launcher, samples = launcher(), noise(20000)
    if floats:  # halves, which round to even, and values beyond full scale
        samples = samples * np.float32(1.5 / 32768)
    starts, lengths = np.array([[0, 7, 19999, 5, 7000, 3], [20000, 4096, 1, 0, 100, 8193]])
    audio = Ragged(torch.from_numpy(samples), starts, lengths)
    meter = Meter(Frontend(launcher=launcher))
    found = meter.measure(Ragged(audio.data.to(launcher.device), starts, lengths), position)
    assert meter._launcher is launcher
    assert found.tolist() == Meter(Frontend()).measure(audio, position).tolist()


@pytest.mark.parametrize("int16", [False, True])
def test_the_kernel_compiles(int16):
    assert compile_cubin(kernel(int16).text(), 90).startswith(b"\x7fELF")


@pytest.mark.parametrize("gpu", [False, pytest.param(True, marks=pytest.mark.gpu)])
def test_the_index_has_the_levels_of_short_and_streamed_audio(tmp_path, monkeypatch, gpu):
    monkeypatch.setattr("melmill.pipeline.loader.MOST_SAMPLES", 10000)
    clips = {"a.flac": noise(9000), "b.flac": noise(35000, 1), "c.wav": noise(9000, 2)}
    (audio := tmp_path / "audio").mkdir()
    for name, samples in clips.items():
        soundfile.write(audio / name, samples, 22050)
    plan = mill(tmp_path / "out", gpu=gpu, corpus=audio, cmvn={"mode": "none"}).plan
    found = Index.load(plan.layout.index("raw", plan.shards[0].raw)).audio["levels"]
    assert sorted(map(list, found.tolist())) == sorted(map(obvious, clips.values()))
