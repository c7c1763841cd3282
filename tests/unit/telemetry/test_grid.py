import unittest
from datetime import datetime, timezone

import numpy as np
from numpy.testing import assert_allclose

from dsm.telemetry import grid
from dsm.telemetry.base import Window

NAN = np.nan
END = datetime(2026, 1, 1, tzinfo=timezone.utc)


class GridTest(unittest.TestCase):
    def test_a_steady_counter_gives_its_rate_or_nothing_through_any_mishaps(self):
        random = np.random.default_rng(1)
        counters = np.tile(np.arange(1.0, 61) * 600, (500, 1))
        for row in counters:
            stall, reset = random.integers(1, 25), random.integers(35, 60)
            row[stall : stall + random.integers(1, 5)] = row[stall - 1]
            row[reset:] -= row[reset] - random.uniform(0, 600)
            row[random.integers(30, 60, 4)] = NAN
        rates = grid.rates(counters, 300)
        assert_allclose(rates[rates > 0], 2)
        self.assertGreater((rates > 0).mean(), 0.7)

    def test_the_series_that_changed_last_wins(self):
        old, new = [9, 8, 8, 8, 8, 7], [NAN, NAN, 1, 2, NAN, 3]
        assert_allclose(grid.last_changed(np.array([old, new])), [9, 8, 1, 2, 8, 7])

    def test_the_polling_interval_is_found_despite_jitter_and_a_stall(self):
        random = np.random.default_rng(3)
        periods = {(120, 30): 120, (300, 15): 300, (600, 60): 600, (100, 60): 300, (30, 60): 60}
        for (poll_s, scrape_s), expected in periods.items():
            for _ in range(20):
                polls = np.arange(random.uniform(-poll_s, 0), 7200, poll_s)
                polls = np.delete(polls + random.uniform(0, 2, len(polls)), [4, 5, 6])
                times = np.arange(0.0, 7200, scrape_s)
                counter = np.searchsorted(polls, times)
                self.assertEqual(expected, grid.polling_interval(times, counter))
        self.assertIsNone(grid.polling_interval(np.arange(3.0), np.array([1, 1, 2])))

    def test_each_moment_takes_the_period_that_it_falls_in(self):
        random = np.random.default_rng(2)
        for interval, poll, samples in random.integers(1, 900, (200, 3)).tolist():
            window = Window(END, interval, samples)
            polled = grid.in_whole_polls(window, poll)
            ends = grid.resampled(grid.moments(polled)[None], polled.interval, window)[0]
            late = ends - grid.moments(window)
            self.assertEqual(polled.interval % poll, 0)
            self.assertTrue(((late >= 0) & (late < polled.interval)).all())
