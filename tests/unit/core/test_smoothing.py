import unittest

import numpy as np

from dsm.core.load.smoothing import next_sample


class SmoothingTest(unittest.TestCase):
    def test_known_shapes(self):
        rows = [
            ([7] * 40, 7),
            ([2] * 34 + [8] * 6, 8),
            (list(range(40)), 40),
            ([5, np.nan] * 20, 5),
            ([np.nan] * 39 + [3], 3),
            ([np.nan] * 40, 0),
        ]
        level = next_sample(np.array([series for series, _ in rows], float))
        np.testing.assert_allclose(level, [expected for _, expected in rows], rtol=0.08)

    def test_noise_gives_its_mean(self):
        noise = np.random.default_rng(1).normal(50, 4, (5000, 144))
        level = next_sample(noise)
        self.assertLess(np.sqrt(((level - 50) ** 2).mean()), 0.8)

    def test_a_wandering_load_is_followed(self):
        walk = 100 + np.random.default_rng(2).normal(0, 1, (500, 145)).cumsum(axis=1)
        level = next_sample(walk[:, :-1])
        self.assertLess((level - walk[:, -1]).std(), 1.2)
