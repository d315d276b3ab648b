"""What the sections of `workflow` share: corpora, runs, and the tally of speeds."""

import math
import os
import shutil
import statistics
import time
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from benchmarks import corpora, ours

BYTES_PER_HOUR = 3600 * 100 * 80 * 4


class Harness:
    def __init__(self, arguments, ram: Path, disk: Path) -> None:
        self.recordings, self.scale = arguments.recordings, arguments.scale
        self.cores, self.has_gpu = arguments.cores, not arguments.no_gpu
        self.arguments, self.devices = arguments, ["cpu", *["cuda"] * self.has_gpu]
        self.ram, self.disk_folder, self.output = ram, disk, ram / "output"
        self.rounds: dict[str, list[float]] = defaultdict(list)
        self._encoded = cache(self._encode)

    @property
    def speeds(self) -> dict[str, float]:
        return {name: statistics.median(speeds) for name, speeds in self.rounds.items()}

    def melmill(self, name: str, corpus, cores=None, gpus=None, output=None, **config):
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

    def compare(self, targets) -> None:
        for name, speeds in self.rounds.items():
            spread = f"  ({min(speeds):,.0f} to {max(speeds):,.0f})" * (len(speeds) > 1)
            print(f"{name:32} {self.speeds[name]:10,.0f}x{spread}")
        for name, rivals, least in targets:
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
