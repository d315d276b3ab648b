"""Writes valid FLAC by random choices, to reach the corners of the format that encoders avoid."""

from dataclasses import dataclass
from functools import cache

import numpy as np

FIXED = [[], [1], [2, -1], [3, -3, 1], [4, -6, 4, -1]]
RATES = [0, 88200, 176400, 192000, 8000, 16000, 22050, 24000, 32000, 44100, 48000, 96000]
SIZES = [0, 192, 576, 1152, 2304, 4608, 0, 0, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768]
DEPTHS = {8: 1, 12: 2, 16: 4, 20: 5, 24: 6}
LEFT_SIDE, SIDE_RIGHT, MID_SIDE = 8, 9, 10


@dataclass
class Encoded:
    samples: np.ndarray  # A row to a channel.
    bits: int
    opening: bytes
    frames: list[tuple[bytes, bytes]]  # Header and subframes, without their CRCs.
    sizes: list[int]  # The samples in each frame.

    def data(self):
        return self.opening + b"".join(seal(*frame) for frame in self.frames)

    def full_scale(self):
        """The samples as libsndfile gives them in int32."""
        return (self.samples << (32 - self.bits)).astype(np.int32)


@cache
def crc_table(polynomial, width):
    def entry(value):
        for _ in range(width):
            value = value << 1 ^ (polynomial if value >> (width - 1) else 0)
        return value

    return [entry(byte) for byte in range(256)]


def with_crc(data, polynomial):
    width = polynomial.bit_length() - 1
    table, value, mask = crc_table(polynomial, width), 0, (1 << width) - 1
    for byte in data:
        value = value << 8 & mask ^ table[value >> (width - 8) ^ byte]
    return data + value.to_bytes(width // 8)


def seal_header(header):
    return with_crc(header, 0x107)


def seal(header, subframes):
    return with_crc(seal_header(header) + subframes, 0x18005)


def field(value, width):
    """Bits are kept as text: slow, and plain to see."""
    return format(int(value) & (1 << width) - 1, f"0{width}b") if width else ""


def fields(values, width):
    return "".join(field(value, width) for value in values)


def to_bytes(bits):
    bits += "0" * (-len(bits) % 8)
    return int(bits, 2).to_bytes(len(bits) // 8)


def opening(rate, channels, bits, total, min_block, max_block):
    info = fields([min_block, max_block], 16) + field(0, 48) + field(rate, 20)
    info += field(channels - 1, 3) + field(bits - 1, 5) + field(total, 36)
    return b"fLaC\x80\0\0\x22" + to_bytes(info) + bytes(16)


def frame_header(rng, number, variable, size, rate, channel_code, bits):
    sizes = [(7, field(size - 1, 16))] + [(6, field(size - 1, 8))] * (size <= 256)
    sizes += [(SIZES.index(size), "")] if size in SIZES else []
    rates = [(0, "")] + ([(RATES.index(rate), "")] if rate in RATES else [])
    for code, unit, width in [(12, 1000, 8), (13, 1, 16), (14, 10, 16)]:
        if rate % unit == 0 and rate // unit < 1 << width:
            rates.append((code, field(rate // unit, width)))
    (size_code, size_bits), (rate_code, rate_bits) = rng.choice(sizes), rng.choice(rates)
    text = field(0xFFF8 + variable, 16) + fields([size_code, rate_code, channel_code], 4)
    text += field(rng.choice([0, DEPTHS.get(bits, 0)]), 3) + "0"
    return to_bytes(text + coded_number(number) + size_bits + rate_bits)


def coded_number(number):
    if number < 0x80:
        return field(number, 8)
    more = next(count for count in range(1, 7) if number < 1 << 6 + 5 * count)
    lead = "1" * (more + 1) + "0" + field(number >> 6 * more, 6 - more)
    return lead + "".join("10" + field(number >> 6 * i, 6) for i in reversed(range(more)))


def partition(rng, residuals, parameter_bits):
    folded = [2 * value if value >= 0 else -2 * value - 1 for value in residuals]
    escape, width = (1 << parameter_bits) - 1, max(folded).bit_length()
    mean = sum(folded) // len(folded)
    parameter = max(0, mean.bit_length() + rng.choice([-5, -1, -1, -1, 0, 3]))
    if parameter >= escape or rng.random() < 0.2:
        return field(escape, parameter_bits) + field(width, 5) + fields(residuals, width)
    codes = ("0" * (value >> parameter) + "1" + field(value, parameter) for value in folded)
    return field(parameter, parameter_bits) + "".join(codes)


def coded_residual(rng, residuals, size):
    order, method = size - len(residuals), rng.randrange(2)
    allowed = [p for p in range(16) if size % (1 << p) == 0 and size >> p > order]
    partition_order = rng.choice(allowed)
    step = size >> partition_order
    parts = [residuals[max(at - order, 0) : at + step - order] for at in range(0, size, step)]
    text = field(method, 2) + field(partition_order, 4)
    return text + "".join(partition(rng, part, 4 + method) for part in parts)


def subframe(rng, samples, bits, kind=None):
    common, size = int(np.bitwise_or.reduce(samples)), len(samples)
    wasted = rng.choice([0, (common & -common).bit_length() - 1]) if common else 0
    samples, bits = samples >> wasted, bits - wasted
    flag = "1" + "0" * (wasted - 1) + "1" if wasted else "0"
    kind = kind or rng.choice(["verbatim", "fixed", "fixed", "linear", "linear", "linear"])
    if kind == "verbatim":
        return field(1, 7) + flag + fields(samples, bits)
    if (samples == samples[0]).all() and rng.random() < 0.7:
        return field(0, 7) + flag + field(samples[0], bits)

    if kind == "fixed" or size == 1:
        coefficients, shift, described = rng.choice(FIXED[:size]), 0, ""
        type_code = 8 + len(coefficients)
    else:
        precision = rng.randint(1, 15)
        shift, limit = rng.randint(precision - 1, 15), 1 << precision - 1
        order = rng.randint(1, min(rng.choice([12, 32]), size - 1))
        coefficients = [rng.randrange(-limit, limit) for _ in range(order)]
        described = field(precision - 1, 4) + field(shift, 5) + fields(coefficients, precision)
        type_code = 31 + order
    order = len(coefficients)
    prediction = np.convolve(samples, [0, *coefficients])[order:size] >> shift
    residuals = (samples[order:] - prediction).tolist()
    text = field(type_code, 7) + flag + fields(samples[:order], bits) + described
    return text + coded_residual(rng, residuals, size)


def subframes(rng, block, bits, channel_code):
    depths = [bits] * len(block)
    if channel_code >= LEFT_SIDE:
        left, right = block
        side = left - right
        block, depths = {
            LEFT_SIDE: ((left, side), (bits, bits + 1)),
            SIDE_RIGHT: ((side, right), (bits + 1, bits)),
            MID_SIDE: ((left + right >> 1, side), (bits, bits + 1)),
        }[channel_code]
    return to_bytes("".join(subframe(rng, *pair) for pair in zip(block, depths, strict=True)))


def signal(rng, size, bits):
    noise, limit = np.random.default_rng(rng.getrandbits(32)), 1 << bits - 1
    loudness = 1 << rng.randrange(bits)
    samples = rng.choice(
        [
            np.full(size, rng.randrange(-limit, limit)),
            noise.choice([-limit, limit - 1], size),
            noise.integers(-loudness, loudness, size),
            noise.integers(-loudness, loudness, size).cumsum().clip(-limit, limit - 1),
            noise.integers(-2, 2, size) + (noise.random(size) < 0.02) * (loudness // 2),
        ]
    )
    wasted = rng.choice([0, 0, rng.randrange(bits)])
    return samples >> wasted << wasted


def random_stream(rng, frames=None, bits=None, variable=None):
    bits = bits or rng.choice([8, 16, 16, 24, rng.randint(8, 24)])
    variable = rng.random() < 0.5 if variable is None else variable
    channels = rng.choice([1, 1, 2, 2, 2, rng.randint(3, 8)])
    rate = rng.choice([*RATES[1:], 11025, 7000, 300010])
    sizes = [16, 17, 32, 48, 64, 100, 192, 256, 576]
    frames = frames or rng.randint(1, 6)
    blocks = rng.choices(sizes, k=frames) if variable else [rng.choice(sizes)] * frames
    limits = min(blocks), max(blocks)
    blocks[-1] = rng.choice([blocks[-1], rng.randint(1, blocks[-1])])

    samples, coded, total = [], [], 0
    for index, size in enumerate(blocks):
        samples.append(np.stack([signal(rng, size, bits) for _ in range(channels)]))
        code = rng.choice([1, LEFT_SIDE, SIDE_RIGHT, MID_SIDE]) if channels == 2 else channels - 1
        header = frame_header(rng, total if variable else index, variable, size, rate, code, bits)
        coded.append((header, subframes(rng, samples[-1], bits, code)))
        total += size
    metadata = opening(rate, channels, bits, total, *limits)
    return Encoded(np.hstack(samples), bits, metadata, coded, blocks)
