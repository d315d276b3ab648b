"""The whole command on a corpus in a local S3 server, beside a plain download of its objects.

python -m benchmarks.bucket FOLDER_OF_RECORDINGS --corpora loose:50 tar:300 parquet:300

A corpus is its packing and its hours. The server adds --delay to each request.
"""

import argparse
import multiprocessing
import os
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import corpora, ours, peers
from benchmarks.s3_server import BUCKET, served
from tests.containers.server import ENVIRONMENT

DOWNLOADS_AT_ONCE = 64
RANGE_BYTES = 1 << 23
PROCESSES = 4


def download(sizes: dict[str, int], options: dict, processes: int) -> float:
    """Apart from this process, since s3fs leaves a thread behind."""
    ranges = [
        (url, begin, min(begin + RANGE_BYTES, size))
        for url, size in sizes.items()
        for begin in range(0, size, RANGE_BYTES)
    ]
    shares = [(ranges[at::processes], options) for at in range(min(processes, len(ranges)))]
    with multiprocessing.get_context("fork").Pool(processes) as pool:
        starts, ends = zip(*pool.starmap(_fetch, shares, 1), strict=True)
    return max(ends) - min(starts)


def _fetch(ranges: list[tuple[str, int, int]], options: dict) -> tuple[float, float]:
    """When it began and ended. Without a range, s3fs would first ask for each size."""
    import s3fs

    pool = {"max_pool_connections": DOWNLOADS_AT_ONCE}
    system = s3fs.S3FileSystem(**options, config_kwargs=pool)
    system.info(ranges[0][0])
    start = time.time()
    with ThreadPoolExecutor(DOWNLOADS_AT_ONCE) as threads:
        got = threads.map(lambda r: len(system.cat_file(r[0], start=r[1], end=r[2])), ranges)
        assert sum(got) == sum(end - begin for _, begin, end in ranges)
    return start, time.time()


def compare(name: str, folder: Path, output: Path, arguments) -> None:
    files = {f"data/{path.relative_to(folder)}": path for path in peers.audio_in(folder)}
    sizes = {f"s3://{BUCKET}/{key}": path.stat().st_size for key, path in files.items()}
    with served(files, arguments.delay) as options:
        plain, spread = (download(sizes, options, count) for count in (1, PROCESSES))
        config = {"storage_options": options, **ours.COMPACT}
        run = ours.run(f"s3://{BUCKET}/data", output, arguments.cores, **config)
    megabytes = sum(sizes.values()) / 1e6
    print(f"{name}: {len(sizes):,} objects, {megabytes:,.0f} MB. melmill takes {run.wall:.1f} s")
    for how, seconds in (("a plain download", plain), (f"one in {PROCESSES} processes", spread)):
        print(f"    {seconds / run.wall:.0%} of the speed of {how}, which takes {seconds:.1f} s")
    print(run.timeline, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("--corpora", nargs="+", default=["loose:50", "tar:300", "parquet:300"])
    parser.add_argument("--delay", type=float, default=0.03, help="in seconds")
    parser.add_argument("--distinct-hours", type=float, default=0.5, help="which recur")
    parser.add_argument("--folder", type=Path, default=Path("/dev/shm"))
    parser.add_argument("--cores", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    os.environ.pop("AWS_PROFILE", None)
    os.environ.update(ENVIRONMENT)
    with tempfile.TemporaryDirectory(dir=arguments.folder) as temporary:
        distinct, own = Path(temporary, "files"), Path(temporary, "corpus")
        files = corpora.encode(
            arguments.recordings, distinct, "flac", 16000, arguments.distinct_hours
        )
        for name in arguments.corpora:
            kind, hours = name.split(":")
            folder = corpora.link(files, own / "loose", float(hours))
            folder = folder if kind == "loose" else corpora.pack(folder, own / kind, kind)
            compare(name, folder, own / "output", arguments)
            shutil.rmtree(own)


if __name__ == "__main__":
    main()
