"""The whole command on a corpus in a local S3 server, beside a plain download of its objects.

python -m benchmarks.bucket FOLDER_OF_RECORDINGS --corpora loose:100 tar:100 parquet:100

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


class QuickBucket(Bucket):
    """moto copies a whole object for each range that is asked of it, so this answers instead."""

    def __init__(self, delay: float) -> None:
        super().__init__(delay)
        self._objects = {}

    def put(self, key: str, content: bytes) -> str:
        url = super().put(key, content)
        # Asked for now, or moto would hash every object in the first listing, which is timed.
        version = self._backend.get_object(self.name, key).etag
        self._objects[f"/{self.name}/{key}"] = content, version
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


def download(sizes: dict[str, int], options: dict) -> float:
    """By ranges, and keeping nothing. Without a range, s3fs would first ask for each size."""
    import s3fs

    pool = {"max_pool_connections": DOWNLOADS_AT_ONCE}
    system = s3fs.S3FileSystem(**options, config_kwargs=pool)
    system.info(next(iter(sizes)))
    ranges = [
        (url, begin, min(begin + RANGE_BYTES, size))
        for url, size in sizes.items()
        for begin in range(0, size, RANGE_BYTES)
    ]
    start = time.perf_counter()
    with ThreadPoolExecutor(DOWNLOADS_AT_ONCE) as threads:
        got = threads.map(lambda r: len(system.cat_file(r[0], start=r[1], end=r[2])), ranges)
        assert sum(got) == sum(sizes.values())
    return time.perf_counter() - start


def compare(name: str, folder: Path, output: Path, arguments) -> None:
    context = multiprocessing.get_context("fork")
    near, far = context.Pipe()
    (
        server := context.Process(target=serve, args=(folder, arguments.delay, far), daemon=True)
    ).start()
    corpus, sizes, options = near.recv()
    with context.Pool(1) as pool:  # apart, since s3fs leaves a thread behind
        seconds = pool.apply(download, (sizes, options))
    run = ours.run(corpus, output, arguments.cores, storage_options=options, **ours.COMPACT)
    near.send(None)
    server.join()
    megabytes = sum(sizes.values()) / 1e6
    print(f"{name}: {len(sizes):,} objects, {megabytes:,.0f} MB, downloaded in {seconds:.1f} s")
    print(f"    melmill takes {run.wall:.1f} s: {seconds / run.wall:.0%} of that speed")
    print(run.timeline, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("--corpora", nargs="+", default=["loose:100", "tar:100", "parquet:100"])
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
