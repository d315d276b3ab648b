"""Times FLAC decoding on the GPU, search and checks included, against soundfile on all cores.

python -m benchmarks.flac FOLDER_OF_RECORDINGS [--hours 0.25 1 2 4 8] [--processes 16]

With --emulate the kernels run on the CPU, which tries the benchmark but measures nothing.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
import torch

from benchmarks import speech
from melmill.audio.flac.stream import parse_header, whole
from melmill.features.backends.cuda import flac
from melmill.features.backends.cuda.torch_gpu import Gpu

RATE = 16000


def write_files(audio, folder):
    paths = [folder / f"{index}.flac" for index in range(len(audio))]
    for path, samples in zip(paths, audio, strict=True):
        soundfile.write(path, samples, RATE)
    return paths


def count_samples(paths):
    return sum(len(soundfile.read(path, dtype="int16")[0]) for path in paths)


def time_soundfile(paths, processes):
    """Milliseconds per hour, at best: every process reads every file."""
    best = float("inf")
    with multiprocessing.get_context("fork").Pool(processes) as pool:
        for _ in range(3):
            start = time.perf_counter()
            samples = sum(pool.map(count_samples, [paths] * processes, chunksize=1))
            best = min(best, 1000 * (time.perf_counter() - start) / (samples / RATE / 3600))
    return best


def make_batch(paths, hours, launcher):
    """The arguments of `flac.decode`, the files taken in rotation until there are enough."""
    files, offsets, spans, size, samples = [], [], [], 0, 0
    while samples < hours * 3600 * RATE:
        files.append(paths[len(files) % len(paths)].read_bytes())
        spans.append(whole(parse_header(files[-1]), len(files[-1])))
        offsets.append(size + spans[-1].begin)
        size, samples = size + len(files[-1]), samples + spans[-1].count
    data = torch.frombuffer(bytearray().join(files), dtype=torch.uint8).to(launcher.device)
    return data, np.array(offsets), spans, np.zeros(len(spans), np.int64), launcher


def check(batch, audio):
    decoded, ok = flac.decode(*batch)
    expected = [torch.from_numpy(samples).to(ok.device) for samples in audio]
    same = (torch.equal(got, expected[i % len(audio)]) for i, got in enumerate(decoded))
    if not (ok.all() and all(same)):
        raise SystemExit("The GPU's samples differ from those that were encoded.")


def time_gpu(batch, repeats, wait):
    """Milliseconds for each of several calls: until it returns, and until its samples are there."""
    returned, finished = [], []
    for _ in range(repeats):
        wait()
        start = time.perf_counter()
        flac.decode(*batch)
        returned.append(1000 * (time.perf_counter() - start))
        wait()
        finished.append(1000 * (time.perf_counter() - start))
    return returned, finished


def open_device(emulate):
    """Its name, its launcher, and a function that waits for it."""
    if not emulate:
        return torch.cuda.get_device_name(), Gpu(), torch.cuda.synchronize
    from tests.emulator import Emulator

    return "The emulator", Emulator(), lambda: None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--hours", type=float, nargs="+", default=[0.25, 1, 2, 4, 8])
    parser.add_argument("--processes", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--distinct-hours", type=float, default=1, help="the files then recur")
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--emulate", action="store_true")
    options = parser.parse_args()

    audio = speech.utterances(speech.load(options.folder), options.distinct_hours)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        paths = write_files(audio, Path(folder))
        baseline = time_soundfile(paths, options.processes)  # Forks, so before CUDA starts.
        print(f"soundfile on {options.processes} processes: {baseline:.1f} ms per hour of audio")
        name, launcher, wait = open_device(options.emulate)
        print(f"{name}, from bytes on the device; median of {options.repeats}:")
        print("hours  files     MB  host ms  total ms (range)       ms/hour  x soundfile")
        for wanted in options.hours:
            batch = data, _, spans, *_ = make_batch(paths, wanted, launcher)
            check(batch, audio)
            returned, finished = time_gpu(batch, options.repeats, wait)
            hours = sum(span.count for span in spans) / RATE / 3600
            host, total = statistics.median(returned), statistics.median(finished)
            print(
                f"{hours:5.2f} {len(spans):6} {len(data) / 1e6:6.0f} {host:8.2f} {total:9.2f}"
                f" ({min(finished):.2f} to {max(finished):.2f})"
                f" {total / hours:6.2f} {baseline * hours / total:12.0f}"
            )


if __name__ == "__main__":
    main()
