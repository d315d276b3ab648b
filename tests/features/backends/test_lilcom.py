"""Every coder writes the bytes of the stock library, and reads what that reads."""

import lilcom
import lilcom_extension
import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from melmill.features.backends.cuda import lilcom as kernels
from melmill.features.backends.cuda.compiler import compile_cubin
from melmill.features.backends.cuda.torch_gpu import Gpu
from melmill.features.backends.numba import lilcom as compiled
from melmill.features.backends.reference import lilcom as reference
from melmill.features.lilcom import MOST_TICKS, OutOfRange, bounds_of, rounded
from melmill.features.ragged import Ragged
from tests.emulator import Emulator, SanitizedEmulator

LOG_FLOOR = np.log(np.finfo(np.float32).eps)


class OnCores:
    def rounded(self, values, tick_power):
        return rounded(values, tick_power)

    def encode(self, values, lengths, tick_power):
        return compiled.encode(values, bounds_of(lengths)[:-1], lengths, tick_power)

    def decode(self, *arguments):
        return compiled.decode(*arguments)


class InKernels:
    def __init__(self, launcher):
        self.launcher = launcher

    def rounded(self, values, tick_power):
        return fetch(kernels.rounded(self.launcher, self.launcher.upload(values), tick_power))

    def encode(self, values, lengths, tick_power):
        batch = Ragged.packed(self.launcher.upload(values), lengths)
        content, bounds = kernels.encode(self.launcher, batch, tick_power, fetch)
        return fetch(content)[: bounds[-1]], bounds

    def decode(self, content, *form):
        padded = np.resize(content, kernels.whole_words(len(content)))
        return fetch(kernels.decode(self.launcher, self.launcher.upload(padded), *form))


def fetch(tensor: torch.Tensor):
    return tensor.cpu().numpy()


@pytest.fixture(scope="module")
def coder(backend):
    return OnCores() if backend == "cpu" else InKernels(Gpu() if backend == "gpu" else Emulator())


def stretch(kind, frames, dim, tick_power, generator):
    shape, most = (frames, dim), MOST_TICKS * 2.0**tick_power
    values = {
        "speech": lambda: generator.normal(-8, 3, shape),
        "faint": lambda: generator.normal(0, 2.0**tick_power / 4, shape),
        "silence": lambda: np.full(shape, LOG_FLOOR),
        "constant": lambda: np.broadcast_to(generator.normal(size=dim), shape),
        "halves": lambda: generator.integers(-9, 9, shape) * 2.0**tick_power / 2,
        "spikes": lambda: (generator.random(shape) < 0.03) * generator.normal(0, most / 3, shape),
        "extremes": lambda: generator.choice([-most, most], shape),
    }[kind]()
    return values.clip(-most, most).astype(np.float32)


KINDS = st.sampled_from(["speech", "faint", "silence", "constant", "halves", "spikes", "extremes"])
FRAMES = st.one_of(st.integers(1, 4), st.integers(1, 200), st.sampled_from([499, 500, 501]))
ITEMS = st.lists(st.lists(st.tuples(KINDS, FRAMES), min_size=1, max_size=3), min_size=1, max_size=3)


def batch_of(items, dim, tick_power):
    generator = np.random.default_rng(0)
    return [np.concatenate([stretch(*s, dim, tick_power, generator) for s in own]) for own in items]


def by_the_library(frames, tick_power):
    return lilcom_extension.compress_float(rounded(frames, tick_power), [tick_power, 256, 0])


def assert_as_the_library(coder, items, tick_power):
    values, lengths = np.concatenate(items), np.array([len(item) for item in items])
    chunks = [item[at : at + 500] for item in items for at in range(0, len(item), 500)]
    expected = [by_the_library(chunk, tick_power) for chunk in chunks]
    content, bounds = coder.encode(values, lengths, tick_power)
    assert np.diff(bounds).tolist() == list(map(len, expected))
    assert content.tobytes() == b"".join(expected)

    read = np.concatenate(list(map(lilcom.decompress, expected)))
    assert np.abs(read - values.astype(np.float64)).max() <= 2.0**tick_power / 2
    assert coder.rounded(values, tick_power).tobytes() == read.tobytes()
    decoded = coder.decode(content, bounds, lengths, values.shape[1], tick_power)
    assert decoded.tobytes() == read.tobytes()


@settings(max_examples=30)
@given(ITEMS, st.integers(1, 7))
@example([[("speech", 20), ("silence", 481)], [("speech", 1)]], 80)
@example([[("speech", 1), ("silence", 300), ("speech", 1)]], 92)
@example([[("extremes", 2), ("constant", 3)]], 2048)
def test_a_coder_equals_the_library(coder, items, dim):
    assert_as_the_library(coder, batch_of(items, dim, -5), -5)


@settings(max_examples=100)
@given(ITEMS, st.integers(1, 130), st.integers(-20, 20))
def test_so_does_the_compiled_one_at_any_dimension_and_tick(items, dim, tick_power):
    assert_as_the_library(OnCores(), batch_of(items, dim, tick_power), tick_power)


@pytest.mark.gpu
@pytest.mark.parametrize("tick_power", [-20, -5, 3])
@settings(max_examples=200)
@given(items=ITEMS, dim=st.integers(1, 300))
def test_so_do_the_kernels_on_a_gpu(tick_power, items, dim):
    assert_as_the_library(InKernels(Gpu()), batch_of(items, dim, tick_power), tick_power)


@given(ITEMS, st.integers(1, 5), st.integers(-20, 20))
def test_the_reference_equals_the_library(items, dim, tick_power):
    for item in batch_of(items, dim, tick_power):
        assert reference.encode(item, tick_power) == by_the_library(item, tick_power)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 2.0**18, -(2.0**18), 1e30])
def test_a_value_that_does_not_fit_is_refused(coder, value):
    values = np.zeros((600, 2), np.float32)
    values[590, 1] = value
    with pytest.raises(OutOfRange, match="between -262,144 and 262,144") as refusal:
        coder.encode(coder.rounded(values, -5), np.array([3, 595, 2]), -5)
    assert refusal.value.item == 1


def test_damage_takes_no_decoder_out_of_bounds():
    generator, lengths = np.random.default_rng(0), np.array([1, 501, 40] * 20)
    bounds = bounds_of(generator.integers(3, 300, 80))
    content = generator.integers(0, 256, bounds[-1], np.uint8)
    content[::2] &= generator.choice([0, 255], len(content[::2])).astype(np.uint8)
    for coder in OnCores(), InKernels(SanitizedEmulator()):
        values = coder.decode(content, bounds, lengths, 3, -5)
        assert values.shape == (lengths.sum(), 3)
        assert np.isfinite(values).all()


def test_the_kernels_compile():
    assert compile_cubin(kernels.kernel("encode", -5).text(), 90).startswith(b"\x7fELF")
