"""`melmill estimate` beside the real run, on the corpora of the other benchmarks.

python -m benchmarks.estimate FOLDER_OF_RECORDINGS --corpora flac:300 flac:100:3 mp3:30

A corpus is its format, its hours and, if they are not 12, the mean seconds of its files.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import corpora, ours
from benchmarks.harness import BYTES_PER_HOUR, write_synced


def compare(name: str, corpus: Path, output: Path, cores: int, device: str) -> None:
    words = [f"corpus={corpus}", f"output={output}", f"device={device}", f"--cores={cores}"]
    began = time.monotonic()
    said = subprocess.check_output([sys.executable, "-m", "melmill", "estimate", "--json", *words])
    estimate, spent = json.loads(said), time.monotonic() - began
    run = ours.run(corpus, output, cores, device=device)
    files = (
        path for path in output.rglob("*") if path.is_file() and ".snakemake" not in path.parts
    )
    disk = sum(path.stat().st_size for path in files)
    shutil.rmtree(output)
    print(f"{name}: estimated in {spent:.1f} s, from {estimate['sample']['hours']:.2f} h")
    for what, guess, truth in (
        ("seconds", estimate["seconds"], run.wall),
        ("GB", estimate["disk_bytes"] / 1e9, disk / 1e9),
        ("hours", estimate["hours"], run.hours),
    ):
        print(
            f"    {what:8}{guess:9.3f} against {truth:9.3f}  {guess / truth - 1:+.1%}", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("--corpora", nargs="+", default=["flac:300", "flac:100:3", "mp3:30"])
    parser.add_argument("--distinct-hours", type=float, default=0.5, help="which recur as links")
    parser.add_argument("--folder", type=Path, default=Path("/dev/shm"))
    parser.add_argument("--cores", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--device", default="auto")
    parser.add_argument("--touch-gb", type=float, default=0, help="of a RAM disk, beforehand")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as temporary:
        if arguments.touch_gb:  # a virtual machine gets each page at its first touch, which is slow
            write_synced(
                Path(temporary), arguments.touch_gb * 1e9 / BYTES_PER_HOUR, arguments.cores
            )
        for number, name in enumerate(arguments.corpora):
            (kind, hours, seconds, *_), folder = (
                [*name.split(":"), 12],
                Path(temporary, str(number)),
            )
            distinct = min(arguments.distinct_hours, float(hours))
            files = corpora.encode(
                arguments.recordings, folder / "files", kind, 16000, distinct, float(seconds)
            )
            corpus = corpora.link(files, folder / "corpus", float(hours))
            compare(name, corpus, folder / "output", arguments.cores, arguments.device)


if __name__ == "__main__":
    main()
