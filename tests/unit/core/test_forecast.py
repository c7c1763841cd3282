"""What is expected of one server, given its past."""

import unittest

import numpy as np

from dsm.core.load.forecast import MOMENTS, Forecast
from dsm.core.load.samples import Samples
from dsm.core.tuning import SAFE
from tests.unit.clouds import Cloud

DAY, HOUR = 288, 12


def forecast(*series):
    snapshot = Cloud(a=[np.asarray(cores, float).tolist() for cores in series]).snapshot()
    return Forecast(snapshot, Samples(snapshot), SAFE)


def expected(cores, from_h=0, to_h=24):
    """The weighted mean of the moments that lie so many hours ahead."""
    result = forecast(cores)
    ahead_h = result.moments.ahead_s / 3600
    weights = result.moments.weights * (from_h <= ahead_h) * (ahead_h < to_h)
    return np.average(result.servers[0, MOMENTS], weights=weights)


def week(peaks, begins_h):
    """Oldest day first. Each has its peak for eight hours, from so long after the present hour."""
    is_peak = (np.arange(DAY) / HOUR - begins_h) % 24 < 8
    return np.concatenate([np.where(is_peak, peak, 1.0) for peak in peaks])


class DailyTest(unittest.TestCase):
    def test_a_rise_is_expected_at_its_hour(self):
        cores = week([8] * 7, begins_h=3)
        self.assertAlmostEqual(1, expected(cores, to_h=2.5), delta=0.5)
        self.assertAlmostEqual(8, expected(cores, from_h=3.5), delta=0.5)

    def test_the_same_weekday_counts_most(self):
        a_week_ago, yesterday = week([8] + [4] * 6, 1), week([4] * 6 + [8], 1)
        self.assertGreater(expected(a_week_ago, 2), expected(yesterday, 2) + 0.8)

    def test_a_busier_day_is_expected_to_stay_so_for_a_while(self):
        cores = week([8] * 7, begins_h=-2)
        cores[-2 * HOUR :] = 10
        self.assertAlmostEqual(10, expected(cores, to_h=0.5), delta=0.5)
        self.assertLess(expected(cores, 4, 5.5), 9.3)

    def test_a_day_that_begins_late_is_not_written_off(self):
        cores = week([8] * 7, begins_h=-1)
        cores[-HOUR:] = 1
        self.assertGreater(expected(cores, to_h=1), 5)

    def test_noise_follows_no_clock(self):
        noise = np.random.default_rng(1).uniform(1, 8, 7 * DAY)
        self.assertEqual([False, True], forecast(noise, week([8] * 7, 3)).moments.is_daily.tolist())


class MarginTest(unittest.TestCase):
    def test_it_fades_as_samples_come_in(self):
        self.assertGreater(expected([4] * 4), 4.25)
        self.assertLess(expected([4] * DAY), 4.05)

    def test_it_is_wider_for_load_that_varies(self):
        self.assertGreater(expected([1, 7] * 8), expected([4] * 16) + 0.8)


class PeakTest(unittest.TestCase):
    def test_moments_at_which_the_whole_cloud_is_busy_weigh_more(self):
        batch = [8 if sample % 10 == 0 else 1 for sample in range(DAY)]
        result = forecast(batch, batch, [4] * DAY)
        is_busy = result.servers[0, MOMENTS] > 4
        self.assertLess(result.moments.weights[is_busy].sum(), 0.2)
        self.assertGreater(result.peak_weights(SAFE.peak_emphasis)[is_busy].sum(), 0.8)
