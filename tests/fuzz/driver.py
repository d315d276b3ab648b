"""What the fuzzers share."""

import itertools
import time
from collections import Counter
from unittest import mock

from tests import emulator


class FullySanitized(emulator.SanitizedEmulator):
    """Adds the rest of UBSan, since shifts and overflows are what a bit reader gets wrong."""

    def launch(self, *arguments):
        with mock.patch.object(
            emulator, "SANITIZED", [*emulator.SANITIZED, "-fsanitize=undefined"]
        ):
            super().launch(*arguments)


def mutate(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        # The first bytes steer the most.
        at = rng.randrange(min(len(data), rng.choice([4, 32, len(data)])) or 1)
        run = rng.choice([1, 1, 2, 8, 100])
        match rng.randrange(8):
            case 0 | 1 | 2 if data:
                data[at] ^= 1 << rng.randrange(8)
            case 3:
                data[at : at + run] = rng.randbytes(run)
            case 4:
                data[at : at + run] = rng.choice([b"\0", b"\xff"]) * run
            case 5:
                data[at:at] = rng.choice([rng.randbytes(run), bytes(run), data[: 2 * run]])
            case 6:
                del data[at : at + run]
            case _:
                del data[rng.randint(0, len(data)) :]
    return bytes(data)


def run(parser, check_batch):
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--batches", type=int)
    parser.add_argument("--seed", type=int, default=1, help="of the first batch")
    given, counts, start = parser.parse_args(), Counter(), time.monotonic()
    for seed in itertools.islice(itertools.count(given.seed), given.batches):
        print(f"batch {seed}: {counts.total()} files so far", flush=True)
        counts += check_batch(given, seed)
        if time.monotonic() - start > given.seconds:
            break
    for kind in sorted({kind for kind, _ in counts}):
        print(f"damage {kind}: {counts[kind, True]} accepted, {counts[kind, False]} refused")
    print(f"No failure in {counts.total()} files and {time.monotonic() - start:.0f} s.")
