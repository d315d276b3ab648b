"""From files to files: melmill beside Lhotse and Kaldi, in one run.

python -m benchmarks.workflow FOLDER_OF_RECORDINGS --ram /dev/shm --disk /var/tmp

It needs a GPU, Kaldi's CPU and CUDA programs on the PATH, and 90 GB in --ram at full scale.
melmill's time is always that of the whole command, with the default config unless stated.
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

SECTIONS = ("plain", "kaldi", "tuned", "clips", "cpu", "lhotse", "segments")
SECTIONS += ("resample", "disk", "opus", "long", "compact", "compact_disk", "largest")
REPEATED = ("plain", "kaldi", "tuned", "clips")  # in turns, since a host's speed drifts
TUNINGS = [(8, 38), (4, 19), (1, 38)]  # jobs on the GPU, and shard_hours
TARGETS = [  # our figure, the rivals' figures (the best counts), the least ratio
    ("melmill, 8 cores, gpu=2", "kaldi", 3),
    ("melmill", "kaldi", 4),
    ("melmill", "|".join(f"melmill, gpu={n}, shard_hours={h}" for n, h in TUNINGS), 1 / 1.2),
    ("melmill, 100 h of 3 s", "melmill, 100 h of 12 s", 0.5),
    ("melmill, no GPU, WAV", "kaldi on the cores", 1),
    ("melmill, no GPU", "lhotse on the cores", 2),
    ("melmill, opus", "soundfile, opus", 0.9),
    ("melmill, opus", "lhotse, opus", 1),
    ("melmill, opus, hours long", "soundfile, opus, hours long", 0.9),
    ("melmill, lilcom", "lhotse, lilcom", 10),
    ("melmill, lilcom to disk", "the other version's export", 5),
]
COMPACT = {"storage": {"compression": "lilcom"}, "cmvn": {"mode": "none"}}
BYTES_PER_HOUR = 3600 * 100 * 80 * 4


class Benchmark:
    def __init__(self, arguments, ram: Path, disk: Path) -> None:
        self.recordings, self.scale = arguments.recordings, arguments.scale
        self.cores, self.has_gpu = arguments.cores, not arguments.no_gpu
        self.beside, self.largest_hours = arguments.beside, arguments.largest_hours
        self.ram, self.disk_folder, self.output = ram, disk, ram / "output"
        self.rounds: dict[str, list[float]] = defaultdict(list)
        self._encoded = cache(self._encode)

    @property
    def speeds(self) -> dict[str, float]:
        return {name: statistics.median(speeds) for name, speeds in self.rounds.items()}

    def plain(self) -> None:
        self.melmill("melmill", self.corpus("flac", 300))
        self.melmill("melmill, 8 cores, gpu=2", self.corpus("flac", 300), cores=8, gpus=2)

    def tuned(self) -> None:
        for gpus, hours in TUNINGS:
            name = f"melmill, gpu={gpus}, shard_hours={hours}"
            self.melmill(name, self.corpus("flac", 300), gpus=gpus, shard_hours=hours * self.scale)

    def clips(self) -> None:
        self.melmill("melmill, 100 h of 12 s", self.corpus("flac", 100))
        self.melmill("melmill, 100 h of 3 s", self.corpus("flac", 100, seconds=3))

    def cpu(self) -> None:
        self.melmill("melmill, no GPU", self.corpus("flac", 300), gpus=0)
        self.melmill("melmill, no GPU, WAV", self.corpus("wav", 300), gpus=0)

    def kaldi(self) -> None:
        """Its fbank, statistics and online CMVN."""
        hours, wav = 50 * self.scale, self.corpus("wav", 50)
        fbank = [peers.kaldi_fbank(wav, self.fresh(), "cpu", self.cores)]
        cmvn = peers.kaldi_cmvn(self.output)
        self.record("kaldi on the cores", hours, fbank[0] + cmvn)
        if self.has_gpu:
            fbank.append(peers.kaldi_fbank(wav, self.fresh(), "cuda", 4))
        self.record("kaldi", hours, min(fbank) + cmvn)

    def lhotse(self, name="lhotse", hours=25, rate=16000, kind="flac", **how) -> None:
        """Its extraction and statistics. It has no online CMVN."""
        corpus, devices = self.corpus(kind, hours, rate), ["cpu", *["cuda"] * self.has_gpu]
        routes = [
            peers.lhotse(corpus, self.fresh(), device, self.cores, **how) for device in devices
        ]
        self.record(f"{name} on the cores", hours * self.scale, sum(routes[0]))
        self.record(name, hours * self.scale, sum(map(min, zip(*routes, strict=True))))
        self.record(f"{name}, no statistics", hours * self.scale, min(routes)[0])

    def compact(self) -> None:
        timing = self.melmill("melmill, lilcom", self.corpus("flac", 1000), **COMPACT)
        size = sum(path.stat().st_size for path in self.output.rglob("*.h5"))
        print(f"    {size / 1e6 / timing.hours:.1f} MB an hour")
        self.lhotse("lhotse, lilcom", storage="lilcom_chunky")

    def compact_disk(self) -> None:
        """Beside `export: [lilcom]`, of the version that --beside names."""
        export = {"export": ["lilcom"], "cmvn": COMPACT["cmvn"], "checkout": self.beside}
        for name, config in (
            ("melmill, lilcom to disk", COMPACT),
            ("the other version's export", export),
        ):
            os.sync()
            output = self.disk_folder / "output"
            self.melmill(name, self.corpus("flac", 300), output=output, **config)
            shutil.rmtree(output)

    def largest(self) -> None:
        self.melmill("melmill, lilcom, largest", self.corpus("flac", self.largest_hours), **COMPACT)

    def segments(self) -> None:
        for kind in ("opus", "mp3"):
            spans = self.melmill(f"melmill, {kind} in segments", self.segmented(kind, 32)).spans
            checks = spans["validate"] + spans["report"]
            print(f"    validation and the report: {checks / spans['extract']:.2f} of extraction")

    def resample(self) -> None:
        self.melmill("melmill, 44.1 kHz", self.corpus("flac", 200, 44100))
        self.lhotse("lhotse, 44.1 kHz", 10, 44100)

    def disk(self) -> None:
        hours, output = 100 * self.scale, self.disk_folder / "output"
        self.melmill("melmill, to disk", self.corpus("flac", 100), output=output)
        shutil.rmtree(output)
        self.record("as many bytes to disk", hours, write_synced(self.disk_folder, 2 * hours, 4))

    def opus(self) -> None:
        """Beside processes that do nothing but decode."""
        self.melmill("melmill, opus", self.corpus("opus", 100), cmvn=COMPACT["cmvn"])
        files = peers.audio_in(self.corpus("opus", 10))
        self.record("soundfile, opus", *peers.decode(files, self.cores))
        self.lhotse("lhotse, opus", 10, kind="opus")
        self.melmill("melmill, opus, hours long", self.segmented("opus", 100), cmvn=COMPACT["cmvn"])
        files = [self._recording("opus")] * self.cores
        self.record("soundfile, opus, hours long", *peers.decode(files, self.cores))

    def long(self) -> None:
        """One recording of 20 hours, which repeats a minute: so must its features."""
        minute, folder = speech.load(self.recordings)[: 60 * 16000], self.ram / "long"
        folder.mkdir()
        with soundfile.SoundFile(folder / "long.wav", "w", 16000, 1) as recording:
            for _ in range(max(3, round(20 * 60 * self.scale))):
                recording.write(minute)
        self.melmill("melmill, one recording", folder)
        for copy in ("raw", "normalized"):
            with h5py.File(next((self.output / copy).rglob("*.h5"))) as shard:
                early, late = shard["0"][6000:12000], shard["0"][-12000:-6000]
            print(f"    {copy}: early and late minutes differ by {np.abs(early - late).max():g}")

    def melmill(self, name: str, corpus: Path, cores=None, gpus=None, output=None, **config):
        flags = [] if gpus is None else ["--resources", f"gpu={gpus}"]
        cores = min(cores or self.cores, self.cores)
        timing = ours.run(corpus, output or self.fresh(), cores, *flags, **config)
        self.record(name, timing.hours, timing.wall)
        memory = f"{timing.memory_mb} MB, and {timing.gpu_memory_mb} MB on the GPU"
        print(f"{timing.timeline}\n    the largest job took {memory}", flush=True)
        return timing

    def corpus(self, kind: str, hours: float, rate: int = 16000, seconds: float = 12) -> Path:
        folder = self.ram / f"{kind}-{rate}-{seconds}-{hours}"
        if not folder.exists():
            corpora.link(self._encoded(kind, rate, seconds), folder, hours * self.scale)
        return folder

    def segmented(self, kind: str, hours: int) -> Path:
        if not (folder := self.ram / f"segments-{kind}-{hours}").exists():
            corpora.segmented(self._recording(kind), folder, max(2, round(hours * self.scale)))
        return folder

    def fresh(self) -> Path:
        remove(self.output.rglob("*.h5"))
        shutil.rmtree(self.output, ignore_errors=True)
        return self.output

    def record(self, name: str, hours: float, seconds: float) -> None:
        self.rounds[name].append(speed := hours * 3600 / seconds)
        print(f"{name:32} {speed:10,.0f}x  ({hours:.0f} h in {seconds:.1f} s)", flush=True)

    def compare(self) -> None:
        for name, speeds in self.rounds.items():
            spread = f"  ({min(speeds):,.0f} to {max(speeds):,.0f})" * (len(speeds) > 1)
            print(f"{name:32} {self.speeds[name]:10,.0f}x{spread}")
        for name, rivals, least in TARGETS:
            if all(key in self.speeds for key in (name, *rivals.split("|"))):
                best = max(rivals.split("|"), key=self.speeds.__getitem__)
                ratio = self.speeds[name] / self.speeds[best]
                print(f"{name}, against {best}: {ratio:.2f}x (target {least:.3g}x)")

    def _recording(self, kind: str) -> Path:
        if not (path := self.ram / f"recording.{kind}").exists():
            corpora.long_recording(self.recordings, path, self.scale)
        return path

    def _encode(self, kind: str, rate: int, seconds: float) -> list[tuple]:
        hours = (5 if kind in ("flac", "wav") else 0.5) * self.scale
        folder = self.ram / f"{kind}-{rate}-{seconds}"
        return corpora.encode(self.recordings, folder, kind, rate, hours, seconds)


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
    parser.add_argument("--no-gpu", action="store_true", help="on a host that has none")
    parser.add_argument("--scale", type=float, default=1, help="of every corpus")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--rounds", type=int, default=3, help=f"of {', '.join(REPEATED)}")
    parser.add_argument("--beside", type=Path, help="another checkout, for compact_disk")
    parser.add_argument("--largest-hours", type=float, default=3000, help="27 MB of --ram each")
    parser.add_argument("--json", type=Path, help="where to save the speeds")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(dir=arguments.ram) as ram,
        tempfile.TemporaryDirectory(dir=arguments.disk) as disk,
    ):
        benchmark = Benchmark(arguments, Path(ram), Path(disk))
        # A virtual machine gets each page of its memory at the first touch, which is slow.
        write_synced(Path(ram), 700 * arguments.scale, arguments.cores)
        # A first run compiles the kernels, which every later one finds on disk.
        for gpus in [1] * benchmark.has_gpu + [0] * ("cpu" in arguments.only):
            tiny, flags = benchmark.corpus("flac", 0.1), ("--resources", f"gpu={gpus}")
            for config in [{}] + [COMPACT] * any("compact" in name for name in arguments.only):
                ours.run(tiny, benchmark.fresh(), arguments.cores, *flags, **config)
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
