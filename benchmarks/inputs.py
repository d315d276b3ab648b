"""Times the corpus readers and the CPU decoders.

python -m benchmarks.inputs [--lines 5000000] [--threads 16]
"""

import argparse
import json
import random
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import soundfile

from melmill.audio import File, Recording
from melmill.audio.estimate import estimate_seconds
from melmill.corpus import read_corpus

DEMO = Path(__file__).parents[1] / "demo" / "audio" / "train"
TEXT = (DEMO / "austen-0870.txt").read_text().strip()


def name(index):
    return f"{index // 1000:05d}-121726-{index:08d}"


def audio(index):
    return f"/corpus/train/{index // 1000}/121726/{name(index)}.flac"


def recording(index):
    source = {"type": "file", "channels": [0], "source": audio(index)}
    lengths = {"sampling_rate": 16000, "num_samples": 197_440, "duration": 12.34}
    return {"id": name(index), "sources": [source], **lengths, "channel_ids": [0]}


def supervision(index):
    span = {"recording_id": name(index), "start": 0.0, "duration": 12.34, "channel": 0}
    return {"id": name(index), **span, "text": TEXT, "speaker": str(index // 1000)}


def cut(index):
    span = {"id": name(index), "start": 0, "duration": 12.34, "channel": 0, "type": "MonoCut"}
    return span | {"supervisions": [supervision(index)], "recording": recording(index)}


def nemo(index):
    return {"audio_filepath": audio(index), "duration": 12.34, "text": TEXT}


def write(path, lines, header=""):
    with path.open("w") as file:
        file.write(header)
        file.writelines(
            f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines
        )
    return str(path)


def write_corpus(kind, folder, count):
    indices = range(count)
    if kind in ("cuts", "nemo"):
        return {"path": write(folder / "m.jsonl", map(cut if kind == "cuts" else nemo, indices))}
    if kind == "tsv":
        rows = (f"{i // 1000}\t{name(i)}.mp3\t{TEXT}\t2\t0\tthirties\tmale\t\ten" for i in indices)
        header = "client_id\tpath\tsentence\tup_votes\tdown_votes\tage\tgender\taccents\tlocale\n"
        return {"path": write(folder / "m.tsv", rows, header)}
    if kind == "kaldi":
        values = {"wav.scp": audio, "text": lambda _: TEXT, "utt2spk": lambda i: i // 1000}
        for file, value in values.items():
            write(folder / file, (f"{name(i)} {value(i)}" for i in indices))
        return {"path": str(folder)}
    shuffled = random.Random(0).sample(indices, count)
    return {
        "recordings": write(folder / "r.jsonl", map(recording, indices)),
        "supervisions": write(folder / "s.jsonl", map(supervision, shuffled)),
    }


def time_reading(source):
    """Processor seconds, which other work on the machine disturbs least, and peak megabytes."""
    start = time.process_time()
    for _ in read_corpus(source, lambda path: None, False):
        pass
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def in_own_process(function, *arguments):
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def read_wav(path):
    with Recording(File(path)) as opened:
        opened.read(0, 0, 600 * opened.rate)
        opened.info()


def read_flac(path):
    # Not at the top, where Numba would count towards the listings' memory.
    from melmill.features.backends.numba.flac import decode
    from melmill.pipeline.flac_file import FlacFile

    with ExitStack() as stack:
        flac = FlacFile.open(File(path), stack)
        decode(*flac.frames(0, 0, flac.stream.total))


def read_soundfile(path):
    soundfile.read(path, dtype="int16")


def time_calls(function, path, threads, count):
    """The best of five rounds, in microseconds a call."""
    best = float("inf")
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(5):
            start = time.perf_counter()
            list(pool.map(lambda _: [function(path) for _ in range(count)], range(threads)))
            best = min(best, time.perf_counter() - start)
    return 1e6 * best / count / threads


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=200_000)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--calls", type=int, default=200, help="of a decoder, in each round")
    options = parser.parse_args()
    speech = np.resize(soundfile.read(DEMO / "austen-0870.flac", dtype="int16")[0], 12 * 16000)
    for suffix, read_ours in (("wav", read_wav), ("flac", read_flac)):
        with tempfile.NamedTemporaryFile(suffix=f".{suffix}") as file:
            soundfile.write(file.name, speech, 16000)
            for function in (read_ours, read_soundfile, estimate_seconds):
                cost = in_own_process(
                    time_calls, function, file.name, options.threads, options.calls
                )
                print(f"12 s of {suffix:4} {function.__name__:16} {cost:7.1f} us a file")
    for kind in ("cuts", "nemo", "tsv", "kaldi", "recordings"):
        with tempfile.TemporaryDirectory() as folder:
            source = in_own_process(write_corpus, kind, Path(folder), options.lines)
            seconds, peak = in_own_process(time_reading, source)
        print(f"{kind:10} {1e6 * seconds / options.lines:5.1f} us an utterance, {peak:4.0f} MB")


if __name__ == "__main__":
    main()
