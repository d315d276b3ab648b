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
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median_high, median_low

from benchmarks import corpora, ours, peers
from benchmarks.harness import write_synced
from benchmarks.s3_server import BUCKET, served
from melmill.audio.containers import cache
from tests.containers.server import ENVIRONMENT

RANGE_BYTES = 1 << 23
CONNECTIONS = {"max_pool_connections": 64}
PROCESSES = 4


def with_s3fs(options: dict):
    import s3fs

    system = s3fs.S3FileSystem(**options, config_kwargs=CONNECTIONS)
    return lambda key, begin, end: system.cat_file(f"{BUCKET}/{key}", start=begin, end=end)


def with_boto3(options: dict):
    import boto3
    from botocore.config import Config

    client = boto3.client("s3", **options, config=Config(**CONNECTIONS))

    def get(key: str, begin: int, end: int) -> bytes:
        answer = client.get_object(Bucket=BUCKET, Key=key, Range=f"bytes={begin}-{end - 1}")
        return answer["Body"].read()

    return get


CLIENTS = {"s3fs": (with_s3fs, 64), "boto3": (with_boto3, 16)}
"""Each with the threads that suit it. boto3 is slower with more."""


def download(sizes: dict[str, int], options: dict, client: str, processes: int = 1) -> float:
    """Apart from this process, since s3fs leaves a thread behind."""
    ranges = [
        (key, begin, min(begin + RANGE_BYTES, size))
        for key, size in sizes.items()
        for begin in range(0, size, RANGE_BYTES)
    ]
    shares = [(ranges[at::processes], options, client) for at in range(min(processes, len(ranges)))]
    with multiprocessing.get_context("fork").Pool(processes) as pool:
        starts, ends = zip(*pool.starmap(_fetch, shares, 1), strict=True)
    return max(ends) - min(starts)


def _fetch(ranges: list[tuple[str, int, int]], options: dict, client: str) -> tuple[float, float]:
    """When it began and ended, which is after the client's own start."""
    connect, threads = CLIENTS[client]
    (get := connect(options))(ranges[0][0], 0, 1)
    start = time.time()
    with ThreadPoolExecutor(threads) as pool:
        got = pool.map(lambda asked: len(get(*asked)), ranges)
        assert sum(got) == sum(end - begin for _, begin, end in ranges)
    return start, time.time()


def first_run(options: dict, output: Path, cores: int) -> ours.Timing:
    """With nothing remembered of the containers."""
    for folder in (output, cache.folder()):
        shutil.rmtree(folder, ignore_errors=True)
    return ours.run(f"s3://{BUCKET}/data", output, cores, storage_options=options, **ours.COMPACT)


def compare(name: str, folder: Path, output: Path, arguments) -> None:
    """boto3 and melmill take turns, since a host's speed drifts."""
    files = {f"data/{path.relative_to(folder)}": path for path in peers.audio_in(folder)}
    sizes = {key: path.stat().st_size for key, path in files.items()}
    print(f"{name}: {len(sizes):,} objects, {sum(sizes.values()) / 1e6:,.0f} MB")
    downloads, runs = defaultdict(list), []
    with served(files, arguments.delay, arguments.megabits) as options:
        for _ in range(arguments.rounds):
            downloads["boto3"].append(download(sizes, options, "boto3"))
            runs.append(first_run(options, output, arguments.cores))
        downloads["s3fs"] = [download(sizes, options, "s3fs")]
        downloads[f"boto3 in {PROCESSES} processes"] = [
            download(sizes, options, "boto3", PROCESSES)
        ]
    run = median_high(runs)
    print("  melmill takes", *(f"{own.wall:.1f} s" for own in runs))
    for how, times in downloads.items():
        share, each = median_low(times) / run.wall, (f"{seconds:.1f} s" for seconds in times)
        print(f"  {share:.0%} of the speed of a download by {how}, which takes", *each)
    print(f"{run.timeline}\n    the largest job took {run.memory_mb} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("--corpora", nargs="+", default=["loose:50", "tar:300", "parquet:300"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--delay", type=float, default=0.03, help="in seconds")
    parser.add_argument("--megabits", type=float, help="a second, for all requests together")
    parser.add_argument("--distinct-hours", type=float, default=0.5, help="which recur")
    parser.add_argument("--folder", type=Path, default=Path("/dev/shm"))
    parser.add_argument("--cores", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    os.environ.pop("AWS_PROFILE", None)
    os.environ.update(ENVIRONMENT)
    with tempfile.TemporaryDirectory(dir=arguments.folder) as temporary:
        os.environ["XDG_CACHE_HOME"] = f"{temporary}/cache"  # the user's own is left alone
        distinct, own = Path(temporary, "files"), Path(temporary, "corpus")
        files = corpora.encode(
            arguments.recordings, distinct, "flac", 16000, arguments.distinct_hours
        )
        wanted = [name.split(":") for name in arguments.corpora]
        # A virtual machine is slow to touch a page for the first time, and a first run compiles.
        write_synced(Path(temporary), 1.5 * max(float(hours) for _, hours in wanted), 16)
        ours.run(distinct, Path(temporary, "warm"), arguments.cores, **ours.COMPACT)
        for kind, hours in wanted:
            folder = corpora.link(files, own / "loose", float(hours))
            folder = folder if kind == "loose" else corpora.pack(folder, own / kind, kind)
            compare(f"{hours} hours, {kind}", folder, own / "output", arguments)
            shutil.rmtree(own)


if __name__ == "__main__":
    main()
