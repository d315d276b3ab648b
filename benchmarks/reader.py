"""Times melmill's reader beside `cut.load_features()`, and follows its memory and open files.

python -m benchmarks.reader [--hours 4] [--reads 1000000] [--utterances 5000000]

The output is made first, from the demo's speech in LibriSpeech's lengths. Reads come in random
order, on one thread, from the page cache.
"""

import argparse
import dataclasses
import multiprocessing
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import melmill
from benchmarks import ours
from melmill.store.layout import Layout
from melmill.store.plan import Plan

ROOT = Path(__file__).parents[1]
ROUNDS = 7
MANIFEST = "raw/corpus_cuts_train.jsonl.gz"


def make_corpus(folder: Path, hours: float) -> Path:
    from benchmarks import corpora

    text = (ROOT / "demo/audio/train/austen-0870.txt").read_text()
    for path, _ in corpora.encode(ROOT / "demo/audio", folder, "wav", 16000, hours):
        path.with_suffix(".txt").write_text(text)
    return folder


def make_output(corpus: Path, hours: float, compression: str) -> Path:
    config = {"shard_hours": hours / 4, "cmvn": {"mode": "none"}}
    ours.run(
        corpus,
        output := corpus.with_name(compression),
        2,
        storage={"compression": compression},
        **config,
    )
    return output


def usage() -> str:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    now, peak = (int(status[name].split()[0]) / 1024 for name in ("VmRSS", "VmHWM"))
    files = len(list(Path("/proc/self/fd").iterdir()))
    return f"{now:7.1f} MB (peak {peak:.1f}), {files} open files"


def speed(output: Path, reads: int) -> None:
    import lhotse

    cuts = list(lhotse.load_manifest(output / MANIFEST))
    dataset, ids = melmill.FeatureDataset(output), [cut.id for cut in cuts]
    reader = dataset.reader
    for cut in cuts:
        np.testing.assert_array_equal(reader.features(cut.id), cut.load_features())
    ways = {
        "cut.load_features()": lambda at: cuts[at].load_features(),
        "Reader.features(position)": reader.features,
        "Reader.features(id)": lambda at: reader.features(ids[at]),
        "FeatureDataset[position]": dataset.__getitem__,
    }
    print(f"{len(cuts)} utterances of {reader.lengths.mean():.0f} x {reader.dim} float32")
    compare(ways, len(cuts), reads)


def compact_speed(output: Path, reads: int) -> None:
    """Lhotse reads files that it has written itself."""
    import lhotse

    reader, path = melmill.Reader(output), output / "theirs"
    with lhotse.LilcomChunkyWriter(path) as writer:
        cuts = [
            cut.drop_features().compute_and_store_features(lhotse.Fbank(), writer)
            for cut in lhotse.load_manifest(output / MANIFEST)
        ]
    ways = {
        "cut.load_features()": lambda at: cuts[at].load_features(),
        "Reader.features(position)": reader.features,
    }
    print("With lilcom:")
    compare(ways, len(cuts), reads)


def compare(ways: dict, count: int, reads: int) -> None:
    times = {name: [] for name in ways}
    for seed in range(ROUNDS):
        positions = np.random.default_rng(seed).integers(count, size=reads).tolist()
        for name, read in ways.items():
            start = time.perf_counter()
            for at in positions:
                read(at)
            times[name].append((time.perf_counter() - start) / reads * 1e6)
    theirs = statistics.median(times["cut.load_features()"])
    for name, taken in times.items():
        median, spread = statistics.median(taken), f"{min(taken):.0f} to {max(taken):.0f}"
        print(f"  {name:28}{median:5.0f} us ({spread}), {theirs / median:.2f}x", flush=True)


def memory(output: Path, reads: int, utterances: int) -> None:
    """The plan lists its shards over and over, which costs the reader what distinct ones would."""
    plan = Plan.load(Layout(output))
    repeats = -(-utterances // sum(shard.group.utterances for shard in plan.shards))
    inventory = dataclasses.replace(plan.inventory, groups=plan.inventory.groups * repeats)
    dataclasses.replace(plan, shards=plan.shards * repeats, inventory=inventory).save()

    start = time.perf_counter()
    reader = melmill.Reader(output)
    print(f"{len(reader):,} utterances in {len(plan.shards) * repeats:,} shards")
    print(f"  opened in {time.perf_counter() - start:4.1f} s     {usage()}")
    rng, step = np.random.default_rng(0), reads // 5
    for done in range(step, reads + 1, step):
        for _ in range(step):
            reader[rng.integers(len(reader))]
        print(f"  after {done:9,} reads{usage()}", flush=True)
    start = time.perf_counter()
    reader[reader[0].id]
    print(f"  first id in {time.perf_counter() - start:4.1f} s   {usage()}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--hours", type=float, default=4)
    parser.add_argument("--timed-reads", type=int, default=5000, help="in each round")
    parser.add_argument("--reads", type=int, default=1_000_000)
    parser.add_argument("--utterances", type=int, default=5_000_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        corpus = make_corpus(Path(folder, "corpus"), arguments.hours)
        plain, compact = (make_output(corpus, arguments.hours, c) for c in ("none", "lilcom"))
        for job in (
            (speed, plain, arguments.timed_reads),
            (compact_speed, compact, max(1, arguments.timed_reads // 10)),
            (memory, plain, arguments.reads, arguments.utterances),
        ):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                fresh.submit(*job).result()


if __name__ == "__main__":
    main()
