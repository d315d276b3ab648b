"""Times FLAC or MP3 decoding on the GPU, search and checks included, against soundfile.

python -m benchmarks.decoders FOLDER_OF_RECORDINGS --codec mp3 [--hours 0.25 1 4] [--processes 16]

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

from benchmarks import corpora
from melmill.audio import File, Recording
from melmill.audio.flac.stream import parse_header, whole
from melmill.features.backends.cuda import flac, mp3
from melmill.features.backends.cuda.spans import SPAN
from melmill.features.backends.cuda.torch_gpu import Gpu

CODECS = {"flac": (flac, 16000, 12, "int16"), "mp3": (mp3, 48000, 5, "float32")}
"""The decoder, the rate, the mean seconds of a file, and the samples' type."""


def span_of(path):
    if path.suffix == ".flac":
        return whole(parse_header(content := path.read_bytes()), len(content))
    with Recording(File(str(path))) as recording:
        return recording.mp3_frames(0, 0, 10**9).span


def read(path):
    return soundfile.read(path, dtype=CODECS[path.suffix[1:]][3])


def count_hours(paths):
    return sum(len(samples) / rate for samples, rate in map(read, paths)) / 3600


def time_soundfile(paths, processes):
    """Milliseconds per hour, at best: every process reads every file."""
    best = float("inf")
    with multiprocessing.get_context("fork").Pool(processes) as pool:
        for _ in range(3):
            start = time.perf_counter()
            hours = sum(pool.map(count_hours, [paths] * processes, chunksize=1))
            best = min(best, 1000 * (time.perf_counter() - start) / hours)
    return best


def make_batch(paths, hours, launcher):
    """The arguments of `decode`, the files taken in rotation until there are enough."""
    known = [(path.read_bytes(), span_of(path)) for path in paths]
    files, offsets, spans, size, seconds = [], [], [], 0, 0
    while seconds < hours * 3600:
        content, span = known[len(files) % len(known)]
        files, offsets, spans = [*files, content], [*offsets, size + span.begin], [*spans, span]
        size, seconds = size + len(content), seconds + span.count / span.rate
    data = torch.frombuffer(bytearray().join(files), dtype=torch.uint8).to(launcher.device)
    return data, np.array(offsets), np.array(spans, SPAN), np.zeros(len(spans), np.int64), launcher


def check(decoded, ok, paths):
    """FLAC has to be exact, and MP3 within 2^-14."""
    expected = [torch.from_numpy(read(path)[0]).to(ok.device) for path in paths]
    gaps = ((got - expected[i % len(paths)]).abs().max() for i, got in enumerate(decoded))
    if not (ok.all() and all(gap <= 2**-14 for gap in gaps)):
        raise SystemExit("The GPU's samples differ from soundfile's.")


def time_gpu(decode, batch, repeats, wait):
    """Milliseconds for each of several calls: until it returns, and until its samples are there."""
    returned, finished = [], []
    for _ in range(repeats):
        wait()
        start = time.perf_counter()
        decode(*batch)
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
    parser.add_argument("--codec", choices=CODECS, default="flac")
    parser.add_argument("--hours", type=float, nargs="+", default=[0.25, 1, 2, 4, 8])
    parser.add_argument("--processes", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--distinct-hours", type=float, default=1, help="the files then recur")
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--emulate", action="store_true")
    options = parser.parse_args()

    codec, rate, seconds, _ = CODECS[options.codec]
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        kind = options.codec, rate, options.distinct_hours, seconds
        paths = [path for path, _ in corpora.encode(options.folder, Path(folder, "files"), *kind)]
        baseline = time_soundfile(paths, options.processes)  # Forks, so before CUDA starts.
        print(f"soundfile on {options.processes} processes: {baseline:.1f} ms per hour of audio")
        name, launcher, wait = open_device(options.emulate)
        print(f"{name}, from bytes on the device; median of {options.repeats}:")
        print("hours  files     MB  host ms  total ms (range)       ms/hour  x soundfile")
        for wanted in options.hours:
            batch = data, _, spans, *_ = make_batch(paths, wanted, launcher)
            check(*codec.decode(*batch), paths)
            returned, finished = time_gpu(codec.decode, batch, options.repeats, wait)
            hours = spans["count"].sum() / rate / 3600
            host, total = statistics.median(returned), statistics.median(finished)
            print(
                f"{hours:5.2f} {len(spans):6} {len(data) / 1e6:6.0f} {host:8.2f} {total:9.2f}"
                f" ({min(finished):.2f} to {max(finished):.2f})"
                f" {total / hours:6.2f} {baseline * hours / total:12.0f}"
            )


if __name__ == "__main__":
    main()
