from collections import Counter

import pytest

from melmill.features.backends.cuda.torch_gpu import Gpu
from tests.fuzz.driver import FullySanitized
from tests.fuzz.mp3_fuzzer import check_batch


def test_damaged_files_under_the_sanitizers():
    counts = sum((check_batch(FullySanitized(), seed) for seed in range(2)), Counter())
    # Damage must reach both verdicts, or the run has shown little.
    assert min(counts["side", True], counts["side", False], counts["main data", False]) > 10


@pytest.mark.gpu
def test_damaged_files_on_the_gpu():
    counts = sum((check_batch(Gpu(), seed) for seed in range(10)), Counter())
    assert min(counts["side", True], counts["side", False]) > 100
