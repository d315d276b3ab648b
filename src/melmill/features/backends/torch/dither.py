"""The noise of melmill.features.dither, in float32 on any device."""

import math

import torch

from melmill.features.dither import INCREMENT, MIXING_ROUNDS, UNIFORM_BITS


def noise(key: int, frames: torch.Tensor, window: int) -> torch.Tensor:
    frame_keys = _splitmix(_signed(key), frames)
    bits = _splitmix(frame_keys[:, None], torch.arange((window + 1) // 2, device=frames.device))
    radius = _uniform(bits >> 32).log_().mul_(-2).sqrt_()
    angle = _uniform(bits).mul_(2 * math.pi)
    pairs = torch.complex(angle.cos().mul_(radius), angle.sin().mul_(radius))
    return torch.view_as_real(pairs).flatten(1)[:, :window]


def _splitmix(seed: torch.Tensor | int, position: torch.Tensor) -> torch.Tensor:
    """torch cannot do arithmetic in uint64, but int64 gives the same bits if shifts are masked."""
    state = (position + 1) * _signed(INCREMENT) + seed
    for shift, multiplier in MIXING_ROUNDS:
        state ^= (state >> shift).bitwise_and_(2 ** (64 - shift) - 1)
        state *= _signed(multiplier)
    return state


def _uniform(bits: torch.Tensor) -> torch.Tensor:
    return (bits & (2**UNIFORM_BITS - 1)).float().add_(0.5).mul_(2.0**-UNIFORM_BITS)


def _signed(unsigned: int) -> int:
    return unsigned - 2**64 if unsigned >= 2**63 else unsigned
