"""What the kernels must do besides giving the right values, which tests/features checks.

On a GPU, also run this module by `compute-sanitizer --tool TOOL python -m MODULE` for memcheck,
racecheck, initcheck and synccheck, with PYTORCH_NO_CUDA_MEMORY_CACHING=1. Give memcheck
`--report-api-errors no`: cuda-bindings asks the driver for functions that it may not have yet.
"""

from pathlib import Path

import numpy as np
import pytest
import torch

from melmill.features.backends.cuda.compiler import compile_cubin
from melmill.features.frontend import Frontend
from melmill.features.ragged import Ragged
from melmill.features.streaming import FeatureStream, ResampleStream
from melmill.features.types import feature_type
from melmill.options import CmvnOptions, DeltaOptions
from tests.emulator import Emulator, SanitizedEmulator
from tests.features.checks import UNUSUAL

preset = feature_type
FEATURES = [
    preset(),
    preset("kaldi", "mfcc", sample_rate=8000),
    preset(type="whisper"),
    preset(sample_rate=22050, use_energy=True),
    preset(sample_rate=44100),
    *UNUSUAL.values(),
]
CMVN = [
    CmvnOptions(norm_vars=True),
    CmvnOptions("sliding"),
    CmvnOptions("sliding", center=True),
    CmvnOptions("speaker"),
]


def inputs(frontend):
    """Items at both ends of their tensors, where a stray access leaves the allocation."""
    generator = torch.Generator().manual_seed(0)
    audio = torch.randint(-9000, 9000, (24092,), dtype=torch.int16, generator=generator)
    frames = torch.randn(2200, 5, generator=generator)
    return (
        Ragged.packed(audio.to(frontend.device), [90, 0, 1, 24001]),
        Ragged.packed(frames.to(frontend.device), [1, 0, 1100, 1099]),
    )


def run_every_kernel(frontend, audio, frames):
    results = [frontend.resample(audio, rate, 16000).data for rate in (48000, 44100, 16001, 8000)]
    results += [frontend.features(audio, options).data for options in FEATURES]
    resampler, extractor = ResampleStream(frontend, 44100, 16000), FeatureStream(frontend, preset())
    results += [extractor.push(resampler.push(chunk)) for chunk in audio.data.split(11001)]
    results += [extractor.push(resampler.finish()), extractor.finish()]
    moments = frontend.moments(frames)
    results += [frontend.normalize(frames, cmvn, np.ones((2, 6)), moments).data for cmvn in CMVN]
    results += [moments, frontend.deltas(frames, DeltaOptions(2)).data]
    assert list(frontend.backends.values()) == ["cuda-kernel"] * 7
    return results


def assert_all_equal(actual, expected):
    assert all(torch.equal(a, b) for a, b in zip(actual, expected, strict=True))


def test_nvrtc_compiles_every_kernel():
    kernels = set()

    class Recorder(Emulator):
        def launch(self, kernel, *arguments):
            kernels.add(kernel)
            super().launch(kernel, *arguments)

    frontend = Frontend("cpu", Recorder())
    run_every_kernel(frontend, *inputs(frontend))
    assert kernels
    for kernel in kernels:
        assert kernel.name.encode() in compile_cubin(kernel.text(), 90)


def test_torch_still_has_its_private_way_to_the_stream():
    """A CPU build lacks it, but declares it too."""
    declarations = Path(torch.__file__).parent / "_C" / "__init__.pyi"
    assert "def _cuda_getCurrentRawStream(device: _int)" in declarations.read_text()


def test_no_kernel_leaves_its_memory():
    plain, sanitized = Frontend("cpu", Emulator()), Frontend("cpu", SanitizedEmulator())
    assert_all_equal(*(run_every_kernel(f, *inputs(f)) for f in (sanitized, plain)))


@pytest.mark.gpu
def test_kernels_queue_on_the_current_stream_and_never_wait():
    frontend = Frontend("cuda")
    audio, frames = inputs(frontend)
    expected = run_every_kernel(frontend, audio, frames)
    late_audio = Ragged.packed(torch.zeros_like(audio.data), audio.lengths)
    torch.cuda.synchronize()

    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(2 * 10**9)
        late_audio.data.copy_(audio.data)
        still_asleep = torch.cuda.current_stream().record_event()
        results = run_every_kernel(frontend, late_audio, frames)
        assert not still_asleep.query()
        assert_all_equal(results, expected)


@pytest.mark.gpu
def test_offsets_beyond_32_bits():
    frontend, options = Frontend("cuda"), preset()
    piece = inputs(frontend)[0].data[:16000]
    copies = 2**31 // (100 * options.dim) + 1
    features = frontend.features(Ragged.packed(piece.repeat(copies), [16000] * copies), options)
    normalized = frontend.normalize(features, CmvnOptions("utterance"))
    assert features.data.numel() > 2**31
    assert torch.equal(normalized.data[-100:], normalized.data[:100])


if __name__ == "__main__":
    on_gpu = Frontend("cuda")
    print(
        all(result.cpu().isfinite().all() for result in run_every_kernel(on_gpu, *inputs(on_gpu)))
    )
