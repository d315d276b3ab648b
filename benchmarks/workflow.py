"""From files to files: melmill beside Lhotse and Kaldi, in one run.

python -m benchmarks.workflow FOLDER_OF_RECORDINGS --ram /dev/shm --disk /var/tmp

It needs a GPU, Kaldi's CPU and CUDA programs on the PATH, and 100 GB in --ram at full scale.
melmill's time is always that of the whole command, with the default config unless stated.
"""

import argparse
import json
import os
import shutil
import tempfile
import time
import traceback
from pathlib import Path

import h5py
import numpy as np
import soundfile

from benchmarks import corpora, ours, peers, speech
from benchmarks.harness import Harness, write_synced
from benchmarks.ours import COMPACT

SECTIONS = ("plain", "kaldi", "tuned", "clips", "cpu", "lhotse", "segments")
SECTIONS += ("resample", "disk", "opus", "long", "compact", "compact_disk", "largest")
SECTIONS += ("opus_hours", "mp3", "vocos", "containers", "shar")
# In turns, since speeds drift.
REPEATED = ("plain", "kaldi", "tuned", "clips", "segments", "containers", "shar")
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
    ("melmill, opus, hours long", "lhotse, opus, hours long", 1),
    ("melmill, mp3", "lhotse, mp3, no statistics", 8),
    ("melmill, vocos", "torchaudio on cpu|torchaudio on cuda", 5),
    ("melmill, tar", "melmill, loose", 1),
    ("melmill, parquet", "melmill, loose", 1 / 1.3),
    ("melmill, beside shar", "lhotse, shar", 4),
    ("melmill, lilcom", "lhotse, lilcom", 10),
    ("melmill, lilcom to disk", "the other version's export", 5),
]
VOCOS = {"preset": "vocos"}
EXPORT = {"export": ["lilcom"], "cmvn": COMPACT["cmvn"]}


class Benchmark(Harness):
    def warm_up(self, sections: list[str]) -> None:
        """A first run compiles the kernels, which every later one finds on disk."""
        flac, runs = self.corpus("flac", 0.1), []
        runs += [(flac, {})] * self.has_gpu + [(flac, {"device": "cpu"})] * ("cpu" in sections)
        runs += [(flac, COMPACT)] * any("compact" in name for name in sections)
        if "mp3" in sections:
            runs.append((self.corpus("mp3", 0.1, 48000, seconds=5), COMPACT))
        if "segments" in sections:
            runs.append((self.segmented("mp3", 2), {}))
        if "vocos" in sections:
            runs.append((self.corpus("flac", 0.1, 24000), {"features": VOCOS}))
        if any("opus" in name for name in sections):
            runs.append((self.corpus("opus", 0.1), {"cmvn": COMPACT["cmvn"]}))
        if "compact_disk" in sections:
            runs.append((flac, EXPORT | {"checkout": self.arguments.beside}))
        for corpus, config in runs:
            ours.run(corpus, self.fresh(), self.cores, **config)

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

    def lhotse(self, name="lhotse", hours=25, rate=16000, kind="flac", seconds=12, **how) -> None:
        """Its extraction and statistics. It has no online CMVN."""
        corpus, devices = self.corpus(kind, hours, rate, seconds), self.devices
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
        for name, config in (
            ("melmill, lilcom to disk", COMPACT),
            ("the other version's export", EXPORT | {"checkout": self.arguments.beside}),
        ):
            os.sync()
            output = self.disk_folder / "output"
            self.melmill(name, self.corpus("flac", 300), output=output, **config)
            shutil.rmtree(output)

    def largest(self) -> None:
        self.melmill(
            "melmill, lilcom, largest", self.corpus("flac", self.arguments.largest_hours), **COMPACT
        )

    def segments(self) -> None:
        for kind in ("opus", "mp3"):
            run = self.melmill(f"melmill, {kind} in segments", self.segmented(kind, 32))
            checks = run.spans["validate"] + run.spans["report"] + run.early_checks
            share = checks / (run.spans["extract"] - run.early_checks)
            print(f"    the checks and the report: {share:.2f} of extraction")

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

    def opus_hours(self) -> None:
        self.melmill("melmill, opus, hours long", self.segmented("opus", 100), cmvn=COMPACT["cmvn"])
        files = [self._recording("opus")] * self.cores
        self.record("soundfile, opus, hours long", *peers.decode(files, self.cores))
        routes = (
            peers.lhotse(
                self.segmented("opus", 16), self.fresh(), device, self.cores, window=corpora.SEGMENT
            )[0]
            for device in self.devices
        )
        hours = sum(map(peers.hours_of, peers.audio_in(self.segmented("opus", 16))))
        self.record("lhotse, opus, hours long", hours, min(routes))

    def mp3(self) -> None:
        """As Common Voice is."""
        self.melmill("melmill, mp3", self.corpus("mp3", 500, 48000, seconds=5), **COMPACT)
        self.lhotse("lhotse, mp3", 8, 48000, "mp3", seconds=5)

    def vocos(self) -> None:
        self.melmill("melmill, vocos", self.corpus("flac", 500, 24000), features=VOCOS)
        corpus = self.corpus("flac", 25, 24000)
        for device in self.devices:
            seconds = peers.vocos(corpus, self.fresh(), device, self.cores)
            self.record(f"torchaudio on {device}", 25 * self.scale, seconds)

    def containers(self) -> None:
        self._packed("melmill, loose", "loose", 300)
        self._packed("melmill, tar", "tar", 300)
        self._packed("melmill, a tenth of the tars", "tar", 30)
        self._packed("melmill, parquet", "parquet", 300)

    def shar(self) -> None:
        self._packed("melmill, beside shar", "tar", 300)
        self.lhotse("lhotse, shar", from_shar=True)

    def _packed(self, name: str, kind: str, hours: float) -> None:
        """Each run is the first on its containers, so planning has to look through them."""
        self.fresh()
        packed = corpora.pack(self.corpus("flac", hours), self.ram / "packed", kind)
        self.melmill(name, packed)
        shutil.rmtree(packed)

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
        write_synced(Path(ram), 850 * arguments.scale, arguments.cores)
        benchmark.warm_up(arguments.only)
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
        benchmark.compare(TARGETS)
    if failed:
        raise SystemExit(f"These sections failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
