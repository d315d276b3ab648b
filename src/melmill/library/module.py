"""The features in torch's own operators, so that a model can be exported with its front end."""

from typing import Any, Self

import torch
from torch import Tensor

from melmill.errors import ArgumentError, ConfigError, require
from melmill.features.types import FeatureType
from melmill.features.types.base import PADDING


class FeatureModule(torch.nn.Module):
    """What an extractor's `module()` gives. It has no parameters, and adds nothing to a state."""

    window: Tensor
    bank: Tensor | None
    projection: Tensor | None

    def __init__(self, extractor: Any) -> None:
        super().__init__()
        self._extractor = extractor  # and not its description, which a pickle must not name
        options = self._options.framewise
        require(not options.dither, "A module adds no dither. Make the extractor with dither=0.")
        tables = {
            "window": options.window_weights(),
            "bank": options.mel_bank() if options.has_filters else None,
            "projection": options.projection(),
        }
        for name, table in tables.items():
            tensor = None if table is None else torch.tensor(table, dtype=torch.float32)
            self.register_buffer(name, tensor, persistent=False)

    @property
    def _options(self) -> FeatureType:
        return self._extractor._described

    def forward(self, audio: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """From (items, samples) to values of shape (items, frames, dim), and their lengths."""
        if not (isinstance(audio, Tensor) and isinstance(lengths, Tensor | None)):
            raise ArgumentError("A module takes tensors. Convert them with torch.as_tensor.")
        if audio.ndim != 2 or not (audio.is_floating_point() or audio.dtype == torch.int16):
            raise ConfigError(
                "Expected audio of shape (items, samples), in int16 or floating point, "
                f"not {audio.dtype} of shape {tuple(audio.shape)}.",
            )
        options, (items, width) = self._options, audio.shape
        if lengths is None:
            lengths = torch.full((items,), width, device=audio.device)
        lengths = lengths.long().clamp(0, width)[:, None]
        with torch.autocast(audio.device.type, enabled=False):
            values = self._columns(self._frames(audio, lengths))
            values = self._rows(self._finished(values, lengths), lengths, width)
        return values.to(self._extractor.dtype), options.num_frames(lengths)[:, 0]

    def _apply(self, fn: Any, recurse: bool = True) -> Self:
        """The tables follow a model to its device, but not to its half precision."""
        for name, table in list(self.named_buffers()):
            setattr(self, name, table.to(fn(table).device))
        return self

    def _frames(self, audio: Tensor, lengths: Tensor) -> Tensor:
        """With two more than the batch has: an export would fix a size that might be 0 or 1."""
        options, width = self._options.framewise, audio.shape[1]
        scale = options.sample_scale / (32768 if audio.dtype == torch.int16 else 1)
        samples = torch.nn.functional.pad(audio.float() * scale, (1, 0))
        if options.preemphasize_signal:
            emphasized = samples[:, 1:] - options.preemphasis * samples[:, :-1]
            samples = torch.nn.functional.pad(emphasized, (1, 0))
        span = (options.num_frames(width) + 1) * options.hop + options.window
        positions = options.frame_start(0) + torch.arange(span, device=audio.device)
        if options.pad_mode != "zeros":
            positions = options.mirrored(positions, lengths.clamp(min=1))
        is_inside = (positions >= 0) & (positions < lengths)
        return samples.gather(1, (positions + 1) * is_inside).unfold(1, options.window, options.hop)

    def _columns(self, frames: Tensor) -> Tensor:
        options = self._options.framewise
        if options.removes_dc:  # measured from the first sample, a constant gives exactly zero
            frames = frames - frames[..., :1]
            frames = frames - frames.mean(dim=2, keepdim=True)
        windowed = frames
        if options.frame_preemphasis:
            before = torch.cat([frames[..., :1], frames[..., :-1]], dim=2)
            windowed = frames - options.frame_preemphasis * before
        windowed = windowed * self.window
        values = torch.view_as_real(torch.fft.rfft(windowed, options.fft_size)).square().sum(dim=3)
        if not options.use_power:
            values = (values + options.magnitude_epsilon).sqrt()
        if self.bank is not None:
            values = values[..., :-1] @ self.bank
        if options.use_log_fbank:
            values = (values + options.log_offset).clamp(min=options.mel_floor).log()
            values = values * options.log_scale
        if self.projection is not None:
            values = values @ self.projection
        if options.energy_column is None:
            return values

        energy = (frames if options.raw_energy else windowed).square().sum(dim=2, keepdim=True)
        energy = energy.clamp(min=options.least_energy).log()
        if self.projection is not None:
            values = values[..., :-1] if options.htk_compat else values[..., 1:]
        return torch.cat([values, energy] if options.htk_compat else [energy, values], dim=2)

    def _finished(self, values: Tensor, lengths: Tensor) -> Tensor:
        options = self._options
        counts = options.framewise.computed_frames(lengths)[..., None]
        is_padding = torch.arange(values.shape[1], device=values.device)[:, None] >= counts
        if options.needs_maximum:
            values = values.masked_fill(is_padding, PADDING)
            values = options.finish(values, values.amax(dim=(1, 2), keepdim=True))
        if options.normalize_utterance:
            values = (values - values[:, :1]).masked_fill(is_padding, 0)
            mean = values.sum(dim=1, keepdim=True) / counts.clamp(min=1)
            values = (values - mean).masked_fill(is_padding, 0)
            variance = values.square().sum(dim=1, keepdim=True) / (counts - 1).clamp(min=1)
            values = values / options.divisor(variance)
        return values.masked_fill(is_padding, 0)

    def _rows(self, values: Tensor, lengths: Tensor, width: int) -> Tensor:
        options, device = self._options, values.device
        rows = torch.arange(options.num_frames(width), device=device)[:, None]
        numbers = options.row_start(rows) + torch.arange(options.stack_frames, device=device)
        # The frame after an item's last is zero.
        last = options.framewise.num_frames(lengths)[..., None] - int(options.stack_centered)
        items = torch.arange(values.shape[0], device=device)[:, None, None]
        stacked = values[items, numbers.minimum(last).clamp(min=0)].flatten(2)
        return stacked.masked_fill(rows >= options.num_frames(lengths)[..., None], 0)
