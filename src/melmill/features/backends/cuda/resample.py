"""Chooses the shape of resample.cu's work for a ratio, and launches it."""

import math
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from melmill.features.backends.cuda import tiles
from melmill.features.backends.cuda.compiler import KernelUnavailable
from melmill.features.backends.cuda.runtime import Kernel, Launcher
from melmill.features.filters import Sinc
from melmill.features.ragged import Array, Excerpts

WARP = BANKS = 32
LEAST_THREADS, MOST_THREADS = 128, 512
MOST_ROUNDS = 8
SHARED_BUDGET = 40 << 10
"""Leaves room for five blocks on an H100, where 56 KB is only 5% faster from 44.1 kHz."""


@dataclass(frozen=True)
class Layout:
    """See resample.cu for groups and rounds."""

    sinc: Sinc
    group: int
    threads: int
    rounds: int

    @property
    def phases(self) -> int:
        """Groups before the weights repeat."""
        return math.lcm(self.sinc.outputs, self.group) // self.group

    @property
    def group_taps(self) -> int:
        return self.sinc.taps + self._inputs_between(self.group - 1)

    @property
    def tile(self) -> int:
        return self.rounds * self.threads * self.group

    @property
    def staged(self) -> int:
        return self._inputs_between(self.tile - self.group) + self.group_taps

    @property
    def shared_bytes(self) -> int:
        return 4 * max(self.staged, self.tile)

    def cost(self) -> float:
        """Cycles of the load unit for each output, which is what limits the kernel."""
        firsts = self.sinc.first_input(self.group * np.arange(self.threads // WARP * WARP))
        conflicts = [
            np.bincount(np.unique(warp) % BANKS).max() for warp in firsts.reshape(-1, WARP)
        ]
        return float(self.group_taps * (np.mean(conflicts) / self.group + 1 / self.rounds))

    def _inputs_between(self, outputs: int) -> int:
        return -(-outputs * self.sinc.inputs // self.sinc.outputs)


def resample(launcher: Launcher, excerpts: Excerpts, sinc: Sinc) -> Array:
    audio, layout = excerpts.held.data, best_layout(sinc)
    if layout.shared_bytes > launcher.max_shared_bytes:
        raise KernelUnavailable(
            f"The ratio {sinc.inputs}:{sinc.outputs} is too steep for the kernel."
        )
    result = tiles.new_result(launcher, excerpts.held, excerpts.counts)
    work = tiles.cut(launcher, excerpts, layout.tile, alignment=layout.group)
    weights = launcher.table(_weights, layout)
    kernel = _kernel(layout, audio.element_size() == 2)
    launcher.launch(kernel, len(work.owners), layout.threads, *work, audio, weights, result)
    return result


@lru_cache(maxsize=256)
def best_layout(sinc: Sinc) -> Layout:
    layouts = []
    for group in (1, 2, 3, 4):
        phases = math.lcm(sinc.outputs, group) // group
        whole_periods = [n for n in range(LEAST_THREADS, MOST_THREADS + 1) if n % phases == 0]
        layouts.append(Layout(sinc, group, LEAST_THREADS, 1))
        if whole_periods:
            threads = min(whole_periods, key=lambda n: (-n % WARP > n // 10, n))
            layouts += [Layout(sinc, group, threads, n) for n in range(2, MOST_ROUNDS + 1)]
    fitting = [layout for layout in layouts if layout.shared_bytes <= SHARED_BUDGET]
    return min(fitting, key=Layout.cost, default=layouts[0])


def _kernel(layout: Layout, int16: bool) -> Kernel:
    constants = {
        "INT16": int16,
        "INPUTS": layout.sinc.inputs,
        "OUTPUTS": layout.sinc.outputs,
        "TAPS": layout.sinc.taps,
        "GROUP": layout.group,
        "GROUP_TAPS": layout.group_taps,
        "PHASES": layout.phases,
        "THREADS": layout.threads,
        "ROUNDS": layout.rounds,
        "STAGED": layout.staged,
    }
    source = Path(__file__).with_suffix(".cu")
    return Kernel(source, "resample", tuple(constants.items()), layout.shared_bytes)


def _weights(layout: Layout) -> NDArray[np.float32]:
    """Shape (group_taps, phases, group), with a group of three padded to four."""
    sinc, phase = layout.sinc, np.arange(layout.phases)[:, None]
    table = np.zeros((layout.group_taps, layout.phases, layout.group + (layout.group == 3)))
    weights, first = sinc.weights(), phase * layout.group
    for i in range(layout.group):
        delay = sinc.first_input(first + i) - sinc.first_input(first)
        table[delay + np.arange(sinc.taps), phase, i] = weights[(first[:, 0] + i) % sinc.outputs]
    return table.astype(np.float32)
