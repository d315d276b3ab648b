import os
import random
import re
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from melmill.features.backends.cuda.torch_gpu import Gpu
from tests.conftest import ROOT, program
from tests.emulator import Emulator
from tests.fuzz.driver import FullySanitized
from tests.fuzz.flac_encoder import random_stream
from tests.fuzz.flac_fuzzer import check_batch, make_batch
from tests.fuzz.flac_harness import decode, libflac


def test_libflac_reads_what_the_encoder_writes():
    for seed in range(100):
        stream = random_stream(random.Random(seed))
        assert np.array_equal(libflac(stream.data()), stream.full_scale()), seed


def test_damaged_files_under_the_sanitizers():
    counts = sum((check_batch(FullySanitized(), seed) for seed in range(8)), Counter())
    # Damage must get past the CRCs, to both verdicts, or the run has shown little.
    assert min(counts["subframes", True], counts["subframes", False]) > 100


def test_damaged_files_in_the_cpus_decoder_with_its_bounds_checked():
    program("flac")  # which the fuzzer runs
    command = [sys.executable, "-m", "tests.fuzz.flac_fuzzer", "--native", "--batches", "8"]
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    said = subprocess.check_output(command, cwd=ROOT, env=environment, text=True)
    counts = re.search(r"damage subframes: (\d+) accepted, (\d+) refused", said).groups()
    assert min(map(int, counts)) > 100


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(4))
def test_the_gpu_judges_damaged_files_as_the_emulator_does(seed):
    items = [item for _, item, _ in make_batch(seed)]
    for got, expected in zip(decode(Gpu(), items), decode(Emulator(), items), strict=True):
        assert np.array_equal(got, expected)
