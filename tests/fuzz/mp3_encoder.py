"""Writes MP3 streams of random values, with every tool of the format. No encoder uses them all."""

from functools import cache

from melmill.audio.mp3 import FRAME_BYTES, GRANULE, RATES
from melmill.features.backends.cuda.mp3 import standard, tables
from melmill.features.backends.cuda.mp3.tables import LONG, MIXED, SHORT

STEREO, JOINT, DUAL, MONO = range(4)
INTENSITY = 1
_MPEG1_BITS = "00 01 02 03 30 11 12 13 21 22 23 31 32 33 42 43".split()  # noqa: SIM905
_GROUPS = {  # by MPEG-1 or the first of MPEG-2's `scalefac_compress`: long, short and mixed
    "MPEG-1": ((6, 5, 5, 5), (9, 9, 6, 12), (8, 9, 6, 12)),
    0: ((6, 5, 5, 5), (9, 9, 9, 9), (6, 9, 9, 9)),
    400: ((6, 5, 7, 3), (9, 9, 12, 6), (6, 9, 12, 6)),
    500: ((11, 10, 0, 0), (18, 18, 0, 0), (15, 18, 0, 0)),
    ("intensity", 0): ((7, 7, 7, 0), (12, 12, 12, 0), (6, 15, 12, 0)),
    ("intensity", 180): ((6, 6, 6, 3), (12, 9, 9, 6), (6, 12, 9, 6)),
    ("intensity", 244): ((8, 8, 5, 0), (15, 12, 9, 0), (6, 18, 9, 0)),
}
_RADICES = {0: (5, 5, 4, 4), 400: (5, 5, 4, 1), 500: (4, 3, 1, 1)}
_RADICES |= {("intensity", 0): (5, 6, 6, 1), ("intensity", 180): (4, 4, 4, 1)}
_RADICES |= {("intensity", 244): (4, 3, 1, 1)}


def random_stream(rng, rate=None, mode=None, frames=None):
    """Its frames. Each borrows from the bit reservoir what those before it have left."""
    number = RATES.index(rate or rng.choice(RATES))
    mode = rng.choice([STEREO, JOINT, JOINT, JOINT, DUAL, MONO, MONO]) if mode is None else mode
    stream = _Stream(rng, number, mode)
    # libsndfile takes the first frame's size for the average.
    return stream.finish([stream.frame(at == 0) for at in range(frames or rng.randint(4, 8))])


def _bits(value, count):
    return f"{value:0{count}b}" if count else ""


def _bytes(bits):
    return int("1" + bits + "0" * (-len(bits) % 8), 2).to_bytes(-(-len(bits) // 8) + 1)[1:]


@cache
def _codes(table):
    return list(tables.codes(table).items())


class _Stream:
    def __init__(self, rng, number, mode):
        self.rng, self.number, self.mode, self.rate = rng, number, mode, RATES[number]
        self.is_mpeg1, self.channels = number < 3, 1 if mode == MONO else 2
        self.main, self.room = b"", 0
        self.has_crc = rng.random() < 0.2

    def frame(self, is_first):
        """Its header with its side information, and how much main data it has room for."""
        rng, bit_rate = self.rng, 8 if is_first else self.rng.randint(9, 13 - 4 * (self.number > 5))
        extension, padding = rng.randrange(4) * (self.mode == JOINT), rng.randrange(2)
        header = f"{'1' * 11}{(3, 2, 0)[self.number // 3]:02b}01{not self.has_crc:b}{bit_rate:04b}"
        header += f"{self.number % 3:02b}{padding}0{self.mode:02b}{extension:02b}0000"
        header += "0" * 16 * self.has_crc  # no decoder checks it
        side_bytes = (9, 17, 32)[self.is_mpeg1 + self.channels - 1]
        room = FRAME_BYTES[self.number][bit_rate] + padding - len(header) // 8 - side_bytes
        reservoir = min(self.room - len(self.main), 511 if self.is_mpeg1 else 255)
        reservoir = rng.choice([reservoir, reservoir, rng.randint(0, reservoir)])
        self.main += rng.randbytes(self.room - reservoir - len(self.main))

        granules = [self.blocks(extension) for _ in range(1 + self.is_mpeg1)]
        shared = [
            rng.randrange(16) * all(blocks[channel][0] != 2 for blocks in granules)
            for channel in range(self.channels)
        ]
        side = _bits(reservoir, 8) + "0" * self.channels
        if self.is_mpeg1:
            side = _bits(reservoir, 9) + "0" * (7 - 2 * self.channels)
            side += "".join(_bits(groups, 4) for groups in shared)
        data, budget = "", min(4095, 8 * (reservoir + room) // len(granules) // self.channels)
        for second, blocks in enumerate(granules):
            for channel, block in enumerate(blocks):
                has_positions = channel and extension & INTENSITY
                own = self.part(*block, shared[channel] * second, has_positions, budget)
                side, data = side + own[0], data + own[1]
        self.main, self.room = self.main + _bytes(data), self.room + room
        return _bytes(header + side), room

    def blocks(self, extension):
        """Each channel's block type, and whether it is mixed."""
        may_mix = self.number < (3 if extension & INTENSITY else 6)
        types = [self.rng.choice([0, 0, 1, 2, 2, 3]) for _ in range(self.channels)]
        blocks = [(kind, bool(kind and may_mix and self.rng.random() < 0.3)) for kind in types]
        return [blocks[0]] * 2 if extension else blocks

    def part(self, block_type, is_mixed, shared, has_positions, budget):
        rng, layout = self.rng, LONG if block_type != 2 else MIXED if is_mixed else SHORT
        compress, data = self.scale_factors(layout, shared, has_positions)
        usable = [table for table in range(32) if table not in (4, 14)]
        chosen = [rng.choice(usable[: rng.choice([14, 30])]) for _ in range(2 if block_type else 3)]
        region0 = rng.randrange(16)
        region1 = rng.randint(0, min(7, 20 - region0))
        widths = [width for width, _ in tables.bands(self.rate, layout)]
        bounds = sum(widths[: region0 + 1]), sum(widths[: region0 + region1 + 2])
        if block_type:
            bounds = (36 if layout == MIXED else sum(widths[: 8 + (layout == SHORT)])), GRANULE

        top = rng.choice([4, 20, 100, 300]) if has_positions else rng.choice([100, *[GRANULE] * 3])
        lines, big, largest = 0, rng.choice([top, rng.randint(0, top)]), 1
        while lines < big and len(data) + 47 <= budget:
            table = chosen[(lines >= bounds[0]) + (lines >= bounds[1])]
            code, pair = rng.choice(_codes(table))
            for value in divmod(pair, 16):
                linbits = standard.LINBITS[table] * (value == 15)
                code += _bits(further := rng.getrandbits(linbits), linbits)
                code += str(rng.randrange(2)) * bool(value)
                largest = max(largest, value + further)
            data, lines = data + code, lines + 2
        big_values, quad_table = lines // 2, rng.randrange(2)
        while lines + 4 <= top and len(data) + 10 <= budget:
            code, flags = rng.choice(_codes(32 + quad_table))
            data += code + _bits(rng.getrandbits(flags.bit_count()), flags.bit_count())
            lines += 4

        data = data or "0"  # too little for a code: padding
        gain = 190 - 16 * largest.bit_length() // 3 + rng.randrange(8)
        side = _bits(len(data), 12) + _bits(big_values, 9) + _bits(gain, 8) + compress
        numbers = "".join(_bits(table, 5) for table in chosen)
        if block_type:
            side += f"1{block_type:02b}{is_mixed:b}{numbers}{rng.getrandbits(9) & 0o333:09b}"
        else:
            side += f"0{numbers}{region0:04b}{region1:03b}"
        return side + _bits(rng.getrandbits(2), 2)[not self.is_mpeg1 :] + str(quad_table), data

    def scale_factors(self, layout, shared, has_positions):
        """`scalefac_compress`, and the factors. Positions are such as all decoders agree on."""
        rng = self.rng
        if self.is_mpeg1:
            scheme, compress = "MPEG-1", rng.randrange(14 if has_positions else 16)
            sizes = [int(size) for size in _MPEG1_BITS[compress] for _ in range(2)]
        else:
            scheme = rng.choice(
                [s for s in _RADICES if isinstance(s, tuple) == bool(has_positions)]
            )
            sizes, compress = [rng.randrange(radix) for radix in _RADICES[scheme]], 0
            for size, radix in zip(sizes, _RADICES[scheme], strict=True):
                compress = compress * radix + size
            compress = (
                2 * (compress + scheme[1]) + rng.randrange(2)
                if has_positions
                else compress + scheme
            )
        data = ""
        for group, (count, size) in enumerate(zip(_GROUPS[scheme][layout], sizes, strict=True)):
            factors = range(1 << size)
            if has_positions and not self.is_mpeg1 and size != 3:
                factors = [n for n in factors[:-1] if n != 7 and n < 16] or [0]
            if not shared & 8 >> group:
                data += "".join(_bits(rng.choice(factors), size) for _ in range(count))
        return _bits(compress, 4 if self.is_mpeg1 else 9), data

    def finish(self, frames):
        main, done = self.main + self.rng.randbytes(self.room - len(self.main)), []
        for opening, room in frames:
            done.append(opening + main[:room])
            main = main[room:]
        return done
