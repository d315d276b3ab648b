"""From files to files: melmill beside Lhotse and Kaldi, in one run.

python -m benchmarks.workflow FOLDER_OF_RECORDINGS --ram /dev/shm --disk /var/tmp

It needs a GPU, Kaldi's CPU and CUDA programs on the PATH, and 90 GB in --ram at full scale.
"""

import argparse
import json
import math
import os
import shutil
import statistics
import tempfile
import time
import traceback
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import h5py
import numpy as np
import soundfile

from benchmarks import corpora, ours, peers, speech

SECTIONS = ("workflow", "lhotse", "kaldi", "cpu", "resample", "disk", "lossy", "fewer", "long")
REPEATED = ("workflow", "lhotse", "cpu", "disk")  # in turns, since a host's speed drifts
UNTIL_EXTRACT = ("--until", "extract")
TARGETS = [  # what is compared, our figure, the rivals' figures (the best counts), the least ratio
    ("extract", "melmill extract", "lhotse cpu|lhotse cuda|kaldi cpu|kaldi cuda", 4),
    ("extract from 44.1 kHz", "melmill 44.1 kHz", "lhotse cpu 44.1 kHz|lhotse cuda 44.1 kHz", 5),
    ("extract from 48 kHz", "melmill 48 kHz", "lhotse cpu 48 kHz|lhotse cuda 48 kHz", 5),
    ("workflow, to Lhotse", "melmill workflow", "lhotse with statistics", 2),
    ("workflow, to Kaldi", "melmill workflow", "kaldi with CMVN", 1),
    ("extract to disk", "melmill to disk", "disk, one file|disk, a file a job", 0.8),
    ("no GPU, FLAC", "melmill cpu flac", "lhotse cpu", 1.8),
    ("no GPU, WAV", "melmill cpu wav", "kaldi cpu", 1.5),
]
BYTES_PER_HOUR = 3600 * 100 * 80 * 4


class Benchmark:
    def __init__(self, arguments, ram: Path, disk: Path) -> None:
        self.recordings, self.scale = arguments.recordings, arguments.scale
        self.cores, self.jobs = arguments.cores, arguments.jobs
        self.ram, self.disk_folder, self.output = ram, disk, ram / "output"
        self.rounds: dict[str, list[float]] = defaultdict(list)
        self._encoded = cache(self._encode)

    @property
    def speeds(self) -> dict[str, float]:
        return {name: statistics.median(speeds) for name, speeds in self.rounds.items()}

    def workflow(self) -> None:
        timing = self.melmill(self.corpus("flac", 300), 300, self.jobs)
        self.record("melmill extract", timing.hours, timing.extract)
        self.record("melmill workflow", timing.hours, timing.wall)

    def fewer(self) -> None:
        for jobs in (2, 1):
            self.extract(f"melmill extract, gpu={jobs}", self.corpus("flac", 50), 50, jobs)

    def lhotse(self) -> None:
        hours, routes = 50 * self.scale, []
        for device in ("cpu", "cuda"):
            routes.append(peers.lhotse(self.corpus("flac", 50), self.fresh(), device, self.cores))
            self.record(f"lhotse {device}", hours, routes[-1][0])
        self.record("lhotse with statistics", hours, sum(map(min, zip(*routes, strict=True))))

    def kaldi(self) -> None:
        hours, wav = 50 * self.scale, self.corpus("wav", 50)
        on_cpu = peers.kaldi_fbank(wav, self.fresh(), "cpu", self.cores)
        self.record("kaldi cpu", hours, on_cpu)
        cmvn = peers.kaldi_cmvn(self.output)
        self.record("kaldi CMVN alone", hours, cmvn)
        on_gpu = peers.kaldi_fbank(wav, self.fresh(), "cuda", 4)
        self.record("kaldi cuda", hours, on_gpu)
        self.record("kaldi with CMVN", hours, min(on_cpu, on_gpu) + cmvn)

    def resample(self) -> None:
        for rate in (44100, 48000):
            name, few = f"{rate / 1000:g} kHz", self.corpus("flac", 10, rate)
            self.extract(f"melmill {name}", self.corpus("flac", 200, rate), 200, self.jobs)
            for device in ("cpu", "cuda"):
                seconds, _ = peers.lhotse(few, self.fresh(), device, self.cores)
                self.record(f"lhotse {device} {name}", 10 * self.scale, seconds)

    def disk(self) -> None:
        hours, output = 100 * self.scale, self.disk_folder / "output"
        self.record("disk, one file", hours, write_synced(self.disk_folder, hours, 1))
        self.extract("melmill to disk", self.corpus("flac", 100), 100, self.jobs, output)
        shutil.rmtree(output)
        self.record("disk, a file a job", hours, write_synced(self.disk_folder, hours, self.jobs))

    def cpu(self) -> None:
        for kind in ("flac", "wav"):
            self.extract(f"melmill cpu {kind}", self.corpus(kind, 100), 100, 0)

    def lossy(self) -> None:
        for kind in ("mp3", "opus"):
            self.extract(f"melmill {kind}", self.corpus(kind, 15), 15, self.jobs)

    def long(self) -> None:
        """One recording of 20 hours, which repeats a minute: so must its features."""
        minute, folder = speech.load(self.recordings)[: 60 * 16000], self.ram / "long"
        folder.mkdir()
        with soundfile.SoundFile(folder / "long.wav", "w", 16000, 1) as recording:
            for _ in range(round(20 * 60 * self.scale)):
                recording.write(minute)
        timing = self.melmill(folder, 20, 1)
        self.record("melmill long recording", timing.hours, timing.wall)
        for copy in ("raw", "normalized"):
            with h5py.File(next((self.output / copy).rglob("*.h5"))) as shard:
                early, late = shard["0"][6000:12000], shard["0"][-12000:-6000]
            print(f"    {copy}: early and late minutes differ by {np.abs(early - late).max():g}")

    def extract(self, name: str, corpus: Path, hours: float, gpus: int, output=None) -> None:
        timing = self.melmill(corpus, hours, gpus, *UNTIL_EXTRACT, output=output)
        self.record(name, timing.hours, timing.extract)

    def melmill(self, corpus: Path, hours: float, gpus: int, *flags: str, output=None):
        shard_hours = 1.02 * hours * self.scale / (gpus or self.cores)
        output = output or self.fresh()
        timing = ours.run(corpus, output, self.cores, gpus, *flags, shard_hours=shard_hours)
        memory = f"{timing.memory_mb} MB, and {timing.gpu_memory_mb} MB on the GPU"
        print(f"{timing.timeline}\n    {timing.wall:.1f} s in all; the largest job took {memory}")
        return timing

    def corpus(self, kind: str, hours: float, rate: int = 16000) -> Path:
        folder = self.ram / f"{kind}-{rate}-{hours}"
        if not folder.exists():
            corpora.link(self._encoded(kind, rate), folder, hours * self.scale)
        return folder

    def fresh(self) -> Path:
        remove(self.output.rglob("*.h5"))
        shutil.rmtree(self.output, ignore_errors=True)
        return self.output

    def record(self, name: str, hours: float, seconds: float) -> None:
        self.rounds[name].append(speed := hours * 3600 / seconds)
        print(f"{name:26} {speed:10,.0f}x  ({hours:.0f} h in {seconds:.1f} s)", flush=True)

    def compare(self) -> None:
        for name, speeds in self.rounds.items():
            spread = f"  ({min(speeds):,.0f} to {max(speeds):,.0f})" * (len(speeds) > 1)
            print(f"{name:26} {self.speeds[name]:10,.0f}x{spread}")
        for what, name, rivals, least in TARGETS:
            if all(key in self.speeds for key in (name, *rivals.split("|"))):
                ratio = self.speeds[name] / max(self.speeds[key] for key in rivals.split("|"))
                print(f"{what:26} {ratio:6.2f}x  (target {least}x)")

    def _encode(self, kind: str, rate: int) -> list[tuple]:
        hours = (5 if kind in ("flac", "wav") else 0.5) * self.scale
        return corpora.encode(self.recordings, self.ram / f"{kind}-{rate}", kind, rate, hours)


def write_synced(folder: Path, hours: float, files: int) -> float:
    """The seconds that it takes to write as many bytes as these features have."""
    block = os.urandom(1 << 24)

    def write(number: int) -> None:
        with (folder / f"probe-{number}").open("wb", buffering=0) as file:
            for at in range(0, math.ceil(hours * BYTES_PER_HOUR / files), len(block)):
                file.write(block)
                # As melmill does, so that the disk starts before the sync.
                os.posix_fadvise(file.fileno(), at, len(block), os.POSIX_FADV_DONTNEED)
            os.fsync(file.fileno())

    os.sync()  # what was written or deleted before must not compete
    start = time.perf_counter()
    with ThreadPoolExecutor(files) as pool:
        list(pool.map(write, range(files)))
        seconds = time.perf_counter() - start
    remove(folder.glob("probe-*"))
    os.sync()
    return seconds


def remove(files: Iterable[Path]) -> None:
    with ThreadPoolExecutor(16) as pool:  # freeing gigabytes of RAM takes a while
        list(pool.map(Path.unlink, files))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("--ram", type=Path, default=Path("/dev/shm"))
    parser.add_argument("--disk", type=Path, default=Path("/var/tmp"))
    parser.add_argument("--cores", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--jobs", type=int, default=8, help="melmill jobs that share the GPU")
    parser.add_argument("--scale", type=float, default=1, help="of every corpus")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--rounds", type=int, default=3, help=f"of {', '.join(REPEATED)}")
    parser.add_argument("--json", type=Path, help="where to save the speeds")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(dir=arguments.ram) as ram,
        tempfile.TemporaryDirectory(dir=arguments.disk) as disk,
    ):
        benchmark = Benchmark(arguments, Path(ram), Path(disk))
        # A virtual machine gets each page of its memory at the first touch, which is slow.
        write_synced(Path(ram), 750 * arguments.scale, arguments.cores)
        # A first run compiles the kernels, which every later one finds on disk.
        for gpus in (1, 0):
            ours.run(benchmark.corpus("flac", 0.1), benchmark.fresh(), arguments.cores, gpus)
        failed, repeated = [], [section for section in arguments.only if section in REPEATED]
        for section in [*arguments.only, *repeated * (arguments.rounds - 1)]:
            print(f"{section}, at {time.strftime('%X')}", flush=True)
            try:
                getattr(benchmark, section)()
            except Exception:  # the other sections are worth having
                failed.append(section)
                traceback.print_exc()
            if arguments.json:
                arguments.json.write_text(json.dumps(benchmark.speeds, indent=2))
        benchmark.compare()
    if failed:
        raise SystemExit(f"These sections failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
