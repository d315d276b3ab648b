"""Weighted sums of rows, which is all the linear algebra that this backend needs."""

from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from melmill.features.filters import Floats


class SparseMatrix:
    """Multiplies by adding up rows one after another, in float32.

    A matrix product or a convolution would round by the number of threads, and would drop to TF32
    or bfloat16 on a switch that belongs to the whole process. It would also multiply the zeros.
    """

    def __init__(
        self,
        columns: NDArray[np.int64],
        weights: Floats,
        row_lengths: NDArray[np.int64],
        device: torch.device,
    ) -> None:
        self.columns = torch.tensor(columns, device=device)
        self.weights = torch.tensor(weights, dtype=torch.float32, device=device)
        self.row_starts = torch.tensor(np.cumsum(row_lengths) - row_lengths, device=device)

    @classmethod
    def from_dense(cls, matrix: Floats, device: torch.device) -> Self:
        rows, columns = np.nonzero(matrix)
        return cls(columns, matrix[rows, columns], np.count_nonzero(matrix, axis=1), device)

    def __matmul__(self, dense: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.embedding_bag(
            self.columns,
            dense.contiguous(),
            self.row_starts,
            mode="sum",
            per_sample_weights=self.weights,
        )
