from itertools import accumulate, pairwise

import numpy as np
import pytest

from melmill.features.backends.cuda.banks import grouped
from melmill.features.types import TOOLKITS, feature_type

CASES = [(feature_type(name), (1.0,)) for name in TOOLKITS]
CASES += [(feature_type(num_mel_bins=count), (0.85, 1.0, 1.2)) for count in (3, 23, 40)]


@pytest.mark.parametrize(("options", "warps"), CASES)
@pytest.mark.parametrize("size", [16, 32])
def test_the_groups_hold_each_filter_whole(options, warps, size):
    banks = grouped(options, warps, size)
    bounds = list(pairwise(accumulate(banks.group_quads, initial=0)))
    for first_bins, weights, warp in zip(banks.first_bins, banks.weights, warps, strict=True):
        expected = options.mel_bank(warp).T.astype(np.float32)
        for index, first in enumerate(first_bins):
            own = weights[slice(*bounds[index // size]), index % size].ravel()
            assert 0 <= first < first + len(own) <= banks.used_bins <= options.fft_size // 2 + 4
            found = np.pad(own, (first, expected.shape[1]))[: expected.shape[1]]
            np.testing.assert_array_equal(found, expected[index])
