"""Feeds damaged MP3 to the kernels' source, under AddressSanitizer and UBSan.

    python -m tests.fuzz.mp3_fuzzer --seconds 3600 --seed 1

No batch may crash or hang, its undamaged files must decode, and whatever else the kernels accept
must be what libsndfile decodes. A failure names its batch, which `--seed N --batches 1` repeats.
"""

import argparse
import random
from collections import Counter

from tests.fuzz.driver import FullySanitized, mutate, run
from tests.fuzz.mp3_encoder import random_stream
from tests.fuzz.mp3_harness import decode, frames_of, is_accurate, library

STREAMS, MUTANTS = 16, 12  # In a batch, and of each stream.
_STRETCHES = {"header": (1, 4), "side": (4, 36), "main data": (20, None)}


def damage(rng, frames):
    """The kind of damage and the file. Most kinds keep a frame's size, or little gets further."""
    frames, at = list(frames), rng.randrange(len(frames))
    kind = rng.choice(["bytes", "order", "header", *["side"] * 4, *["main data"] * 2])
    if kind == "bytes":
        frames[at] = mutate(rng, frames[at])
    elif kind == "order":
        frames[at : at + rng.randrange(2)] = rng.choices(frames, k=rng.randrange(3))
    else:
        frame, where = bytearray(frames[at]), slice(*_STRETCHES[kind])
        frame[where] = (mutate(rng, frame[where]) + frame[where])[: len(frame[where])]
        frames[at] = frame
    return kind, b"".join(frames)


def make_batch(seed):
    """Triples: the kind of damage, the frames, and the file."""
    rng, batch = random.Random(seed), []
    for _ in range(STREAMS):
        frames = random_stream(rng)
        intact = b"".join(frames)
        channel = rng.randrange(frames_of(intact).span.channels)
        whole = frames_of(intact, channel)
        batch.append(("none", whole, intact))
        for _ in range(MUTANTS):
            kind, data = damage(rng, frames)
            # What the host would hold back reaches the kernels too, as if the file had changed.
            stale = whole._replace(content=data.ljust(len(intact))[: len(intact)])
            found = frames_of(data, channel)
            batch.append((kind, found, data) if found else (kind, stale, None))
    rng.shuffle(batch)
    return batch


def check_batch(launcher, seed):
    """Counts the files by kind of damage and by whether they were accepted."""
    batch, counts = make_batch(seed), Counter()
    decoded = decode(launcher, [frames for _, frames, _ in batch])
    for index, ((kind, frames, data), samples) in enumerate(zip(batch, decoded, strict=True)):
        counts[kind, samples is not None] += 1
        where = f"batch {seed}, file {index}, damage: {kind}"
        assert samples is not None or kind != "none", where
        if samples is not None and data:
            assert is_accurate(samples, library(data, frames.channel)), where
    return counts


if __name__ == "__main__":
    run(argparse.ArgumentParser(description=__doc__), lambda _, s: check_batch(FullySanitized(), s))
