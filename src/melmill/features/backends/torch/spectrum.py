"""Samples to the energies of mel filters, on any device and for any size of FFT."""

import torch

from melmill.features.backends.torch.sparse import SparseMatrix
from melmill.features.types import FeatureType


class MelEnergies:
    def __init__(self, options: FeatureType, warp: float, device: torch.device) -> None:
        self.block_frames = 512 if device.type == "cpu" else 2048
        self._options = options
        self._window = torch.tensor(options.window_weights(), dtype=torch.float32, device=device)
        self._bank = SparseMatrix.from_dense(options.mel_bank(warp).T, device)

    def __call__(self, samples: torch.Tensor, hop: int) -> tuple[torch.Tensor, torch.Tensor]:
        """For each whole frame of `samples`, a row of the filters' values, and its energy."""
        options = self._options
        centred = windowed = samples.unfold(0, options.window, hop)
        if options.removes_dc:  # measured from the first sample, a constant gives exactly zero
            centred = centred - centred[:, :1]
            centred = windowed = centred.sub_(centred.mean(dim=1, keepdim=True))
        if options.frame_preemphasis:
            before = torch.cat([centred[:, :1], centred[:, :-1]], dim=1)
            windowed = centred - before.mul_(options.frame_preemphasis)
        windowed = windowed * self._window
        squares = torch.view_as_real(torch.fft.rfft(windowed, options.fft_size)).square_()
        power = torch.add(*squares.unbind(dim=2)).T
        values = self._bank @ (
            power if options.use_power else power.add_(options.magnitude_epsilon).sqrt_()
        )
        return values.T, (centred if options.raw_energy else windowed).square().sum(dim=1)
