import numpy as np
import pytest

from melmill.features.dither import dither_key, noise


def test_keys_differ_by_seed_and_by_id():
    keys = {
        dither_key(seed, name) for seed in (0, 1, 11) for name in ("", "1", "11", "é", "\udcff")
    }
    assert len(keys) == 15
    assert all(0 <= key < 2**64 for key in keys)


def test_noise_is_standard_normal():
    values = noise(0, np.arange(2500), 400)
    assert [np.mean(values**k) for k in (1, 2, 3, 4)] == pytest.approx([0, 1, 0, 3], abs=0.03)


def test_noise_is_uncorrelated_across_samples_frames_and_keys():
    values = noise(0, np.arange(2500), 400)
    others = [np.roll(values, 1, axis) for axis in (0, 1)] + [noise(1, np.arange(2500), 400)]
    assert all(abs(np.mean(values * other)) < 0.005 for other in others)


def test_a_frames_noise_does_not_depend_on_the_others():
    assert np.array_equal(noise(7, np.array([41]), 551)[0], noise(7, np.arange(50), 551)[41])
