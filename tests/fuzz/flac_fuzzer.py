"""Feeds damaged FLAC to the kernels' source, under AddressSanitizer and UBSan.

    python -m tests.fuzz.flac_fuzzer --seconds 3600 --seed 1
    NUMBA_BOUNDSCHECK=1 python -m tests.fuzz.flac_fuzzer --native

No batch may crash or hang, its undamaged files must decode, and whatever else the kernels accept
must be what libFLAC decodes. A failure names its batch, which `--seed N --batches 1` repeats.
"""

import argparse
import random
from collections import Counter

import numpy as np

from tests.fuzz.driver import FullySanitized, mutate, run
from tests.fuzz.flac_encoder import random_stream, seal
from tests.fuzz.flac_harness import NATIVE, decode, libflac, whole_file

STREAMS, MUTANTS = 24, 24  # In a batch, and of each stream.
MOST_SAMPLES = 2**20  # A damaged STREAMINFO can ask for more than is worth allocating.


def damage(rng, stream, sealed):
    """The kind of damage and the file. Most kinds mend the CRCs, or they would hide the rest."""
    opening, frames = stream.opening, list(sealed)
    at = rng.randrange(len(frames))
    header, subframes = stream.frames[at]
    kind = rng.choice(["bytes", "streaminfo", "order", "header", *["subframes"] * 6])
    match kind:
        case "bytes":
            frames[at] = mutate(rng, frames[at])
        case "streaminfo":
            opening = opening[:8] + mutate(rng, opening[8:26]).ljust(18)[:18] + opening[26:]
        case "order":
            frames[at : at + rng.randrange(2)] = rng.choices(frames, k=rng.randrange(3))
        case "header":
            frames[at] = seal(header[:1] + mutate(rng, header[1:]), subframes)
        case "subframes":
            frames[at] = seal(header, mutate(rng, subframes))
    return kind, opening + b"".join(frames)


def make_batch(seed):
    """Triples: the kind of damage, the item, and its samples if they are known."""
    rng, batch = random.Random(seed), []
    bits = rng.choice([None, None, 16, 8])  # One deep file makes the whole batch float32.
    for _ in range(STREAMS):
        stream = random_stream(rng, bits=bits)
        sealed = [seal(*frame) for frame in stream.frames]
        channel = rng.randrange(len(stream.samples))
        intact = stream.data()
        batch.append(("none", whole_file(intact, channel), stream.full_scale()[channel]))
        for _ in range(MUTANTS):
            kind, data = damage(rng, stream, sealed)
            item = whole_file(data, channel)
            if item and item.span.count <= MOST_SAMPLES and data != intact:
                batch.append((kind, item, None))
    rng.shuffle(batch)
    return batch


def check_batch(launcher, seed):
    """Counts the files by kind of damage and by whether they were accepted."""
    batch, counts = make_batch(seed), Counter()
    decoded = decode(launcher, [item for _, item, _ in batch])
    for index, ((kind, item, expected), samples) in enumerate(zip(batch, decoded, strict=True)):
        counts[kind, samples is not None] += 1
        if samples is not None and expected is None:
            # libsndfile trusts parts of STREAMINFO that decoding does not need.
            expected = libflac(item.data, by_program=kind == "streaminfo")[item.channel]
        if expected is not None:
            assert np.array_equal(samples, expected), f"batch {seed}, file {index}, damage: {kind}"
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--native", action="store_true", help="the CPU's decoder instead")
    run(parser, lambda given, seed: check_batch(NATIVE if given.native else FullySanitized(), seed))
