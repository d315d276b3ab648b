"""Times the kernels beside their peers, on real speech that is already on the device.

    python -m benchmarks.kernels FOLDER_OF_RECORDINGS

Without a GPU, only the row for one CPU core is printed.
"""

import argparse
import platform
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import lhotse
import numpy as np
import torch
import torchaudio
from numpy.typing import NDArray

from benchmarks import speech
from melmill.features.frontend import Frontend
from melmill.features.ragged import Ragged
from melmill.features.types import feature_type
from melmill.options import CmvnOptions

PEER_BATCH_SIZES = (16, 32, 64, 128, 256, 512)
REPEATS = 9


class Timing(NamedTuple):
    """In milliseconds for an hour of audio."""

    median: float
    least: float
    most: float

    def __str__(self) -> str:
        digits = 0 if self.median > 100 else 3
        return f"{self.median:,.{digits}f} ({self.least:,.{digits}f} to {self.most:,.{digits}f})"


def measure(work: Callable[[], object], hours: float, on_gpu: bool = True) -> Timing:
    """Wall time from an idle device to an idle device, so the host's share counts too."""
    times = []
    for _ in range(2 + REPEATS):
        start = time.perf_counter()
        work()
        if on_gpu:
            torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1000 / hours)
    warm = times[2:]
    return Timing(float(np.median(warm)), min(warm), max(warm))


def measure_on_device(work: Callable[[], object], hours: float) -> Timing:
    """By the device's clock. The host queues the work while the device is still busy."""
    times = []
    for _ in range(REPEATS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        for mark in (start, end):
            work()
            mark.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / hours)
    return Timing(float(np.median(times)), min(times), max(times))


def best_padded(layer: Callable, audio: Ragged, hours: float, clock=measure) -> tuple[int, Timing]:
    """The peer's best batch size. Sorting, padding and conversion to float are not timed."""
    items = sorted((item / 32768 if item.dtype == torch.int16 else item for item in audio), key=len)

    def run(batches: list[torch.Tensor]) -> None:
        for batch in batches:
            layer(batch)

    timings = {}
    for size in PEER_BATCH_SIZES:
        groups = (items[first : first + size] for first in range(0, len(items), size))
        batches = [torch.nn.utils.rnn.pad_sequence(group, batch_first=True) for group in groups]
        try:
            timings[size] = clock(partial(run, batches), hours)
        except torch.OutOfMemoryError:
            break
    return min(timings.items(), key=lambda pair: pair[1])


def log_mel(options) -> Callable[[torch.Tensor], torch.Tensor]:
    """torchaudio's nearest. It leaves out any pre-emphasis and normalization."""
    sizes = options.sample_rate, options.fft_size, options.window, options.hop
    mel = torchaudio.transforms.MelSpectrogram(
        *sizes, n_mels=options.dim, power=1 + options.use_power, norm="slaney", mel_scale="slaney"
    ).cuda()
    return lambda batch: mel(batch).clamp(options.mel_floor).log()


def on_device(samples: NDArray[np.int16], hours: float, rate: int) -> Ragged:
    utterances = speech.utterances(samples, hours, rate)
    data = torch.from_numpy(np.concatenate(utterances)).cuda()
    return Ragged.packed(data, [len(utterance) for utterance in utterances])


def row(step: str, ours: Timing, peer: str, theirs: Timing, target: float) -> str:
    ratio = theirs.median / ours.median
    verdict = "" if ratio >= target else ", missed"
    return f"| {step} | {ours} | {peer} | {theirs} | {ratio:.3g}x | {target:g}x{verdict} |"


def gpu_rows(folder: Path, hours: float) -> Iterator[str]:
    frontend, audio = Frontend("cuda"), on_device(speech.load(folder), hours, 16000)
    for step, type, peer in (
        ("fbank, 80 bins", "fbank", lhotse.Fbank),
        ("MFCC", "mfcc", lhotse.Mfcc),
    ):
        ours = measure(partial(frontend.features, audio, feature_type(type=type)), hours)
        size, theirs = best_padded(peer().extractor.cuda(), audio, hours)
        yield row(step, ours, f"Lhotse's layer, batches of {size}", theirs, 12)

    features = frontend.features(audio, feature_type())
    stats, copy = frontend.moments(features).sum(dim=0), torch.empty_like(features.data)
    theirs = measure(partial(copy.copy_, features.data), hours)
    for step, cmvn in (
        ("online CMVN", CmvnOptions()),
        ("with variance", CmvnOptions(norm_vars=True)),
    ):
        ours = measure(partial(frontend.normalize, features, cmvn, stats), hours)
        yield row(step, ours, "a copy on the device", theirs, 0.25)

    for preset in ("hifigan", "nemo"):
        options = feature_type(preset)
        clips = on_device(speech.load(folder, options.sample_rate), hours, options.sample_rate)
        for step, clock in ((preset, measure), (f"{preset}, on the device", measure_on_device)):
            ours = clock(partial(frontend.features, clips, options), hours)
            size, theirs = best_padded(log_mel(options), clips, hours, clock)
            yield row(step, ours, f"torchaudio with a log, batches of {size}", theirs, 10)

    for rate, target in ((48000, 4), (44100, 10)):
        audio = on_device(speech.load(folder, rate), hours, rate)
        size, theirs = best_padded(torchaudio.transforms.Resample(rate, 16000).cuda(), audio, hours)
        floats = Ragged.packed(audio.data / 32768, audio.lengths)
        for kind, batch in (("int16", audio), ("float32", floats)):
            ours = measure(partial(frontend.resample, batch, rate, 16000), hours)
            step = f"resample {rate / 1000:g} kHz, {kind}"
            yield row(step, ours, f"torchaudio, batches of {size}", theirs, target)
    if set(frontend.backends.values()) != {"cuda-kernel"}:
        raise SystemExit(f"Not every step ran as a kernel: {frontend.backends}")


def cpu_row(folder: Path, hours: float) -> str:
    torch.set_num_threads(1)
    utterances = speech.utterances(speech.load(folder), hours)
    signals = [torch.from_numpy(utterance / np.float32(32768)) for utterance in utterances]
    hours = sum(map(len, signals)) / 16000 / 3600
    extract = partial(lhotse.Fbank().extract, sampling_rate=16000)
    ours = measure(
        partial(Frontend("cpu").features, Ragged.join(signals), feature_type()), hours, False
    )
    theirs = measure(lambda: list(map(extract, signals)), hours, False)
    return row("fbank, one CPU core", ours, "Lhotse's `Fbank`", theirs, 2.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="real recordings, as FLAC or WAV")
    parser.add_argument("--hours", type=float, default=10, help="audio on the GPU (default: 10)")
    parser.add_argument("--cpu-hours", type=float, default=0.1, help="on the CPU (default: 0.1)")
    arguments = parser.parse_args()

    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    print(f"{gpu}, {platform.machine()}, torch {torch.__version__}, Lhotse {lhotse.__version__}")
    print(f"Milliseconds for an hour of audio: median (range) of {REPEATS} runs\n")
    print("| Step | melmill | Peer | Peer's time | Speed against peer | Target |")
    print("|---|---|---|---|---|---|")
    with torch.inference_mode():
        if torch.cuda.is_available():
            for line in gpu_rows(arguments.folder, arguments.hours):
                print(line, flush=True)
        print(cpu_row(arguments.folder, arguments.cpu_hours))


if __name__ == "__main__":
    main()
