"""The whole command on a corpus in a local S3 server, beside a plain download of its objects.

python -m benchmarks.bucket FOLDER_OF_RECORDINGS --corpora loose:50 tar:300 parquet:300

A corpus is its packing and its hours. The server adds --delay to each request.
"""

import argparse
import multiprocessing
import os
import re
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import corpora, ours, peers
from tests.containers.server import ENVIRONMENT, Bucket, served

DOWNLOADS_AT_ONCE = 64
RANGE_BYTES = 1 << 23
PROCESSES = 4


class QuickBucket(Bucket):
    """moto copies a whole object for each range that is asked of it, so this answers instead."""

    def __init__(self, delay: float) -> None:
        super().__init__(delay)
        self._objects = {}

    def put(self, key: str, content: bytes) -> str:
        """moto only lists it, and is spared a copy on the disk and its hash."""
        url, listed = super().put(key, key.encode()), self._backend.get_object(self.name, key)
        listed.contentsize = len(content)
        self._objects[f"/{self.name}/{key}"] = content, listed.etag
        return url

    def __call__(self, request, respond):
        if request["REQUEST_METHOD"] != "GET" or request["PATH_INFO"] not in self._objects:
            return super().__call__(request, respond)
        time.sleep(self.delay)
        content, version = self._objects[request["PATH_INFO"]]
        asked = request.get("HTTP_RANGE", f"bytes=0-{len(content) - 1}")
        first, last = map(int, re.findall(r"\d+", asked))
        part = content[first : last + 1]
        respond("200 OK", [("Content-Length", str(len(part))), ("ETag", version)])
        return [part]


def serve(folder: Path, delay: float, connection) -> None:
    bucket = QuickBucket(delay)
    sizes = {
        bucket.put(f"data/{path.relative_to(folder)}", path.read_bytes()): path.stat().st_size
        for path in peers.audio_in(folder)
    }
    with served(bucket) as options:
        connection.send((f"s3://{bucket.name}/data", sizes, options))
        connection.recv()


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
    context = multiprocessing.get_context("fork")
    near, far = context.Pipe()
    (
        server := context.Process(target=serve, args=(folder, arguments.delay, far), daemon=True)
    ).start()
    corpus, sizes, options = near.recv()
    plain, spread = (download(sizes, options, count) for count in (1, PROCESSES))
    run = ours.run(corpus, output, arguments.cores, storage_options=options, **ours.COMPACT)
    near.send(None)
    server.join()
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
