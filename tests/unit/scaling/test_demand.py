import itertools
import math
import random
import types
import unittest

import dsm
from benchmarks import scaling as benchmark
from dsm.core.strategies.scale.demand import demand
from dsm.core.strategies.scale.parameters import PAPER, ScalePolicy

SAFE = ScalePolicy()


def sized(rate, boot_time=120, interval=60, policy=SAFE):
    return demand(types.SimpleNamespace(rate=rate, boot_time=boot_time), interval, policy, 16)


class DemandTest(unittest.TestCase):
    def test_a_steady_rate_gets_the_headroom(self):
        for samples in (1, 2, 120):
            self.assertAlmostEqual(sized([100] * samples).needed, 114)

    def test_a_climb_is_followed_to_when_a_member_has_booted(self):
        ramp = [100 + 10 * minute for minute in range(30)]
        for boot_minutes in (0, 2, 20):
            then = ramp[-1] + 10 * (boot_minutes + 1)
            self.assertTrue(then < sized(ramp, 60 * boot_minutes).needed < 1.4 * then)

    def test_a_noisy_rate_gets_a_wider_margin(self):
        draw = random.Random(1).gauss
        self.assertGreater(sized([draw(100, 15) for _ in range(110)] + [100] * 10).needed, 130)

    def test_a_dip_gives_nothing_up(self):
        for interval in (10, 60, 300):
            for dip in ([0], [0, 0]):
                self.assertAlmostEqual(sized([100] * 100 + dip, interval=interval).kept, 114)

    def test_a_dip_leaves_a_noisy_rate_its_margin(self):
        draw = random.Random(1).gauss
        steady = [draw(100, 10) for _ in range(110)] + [100] * 10
        for interval in (10, 60, 300):
            for dip in ([0], [0, 0], [0, 100, 0]):
                kept = sized(steady + dip, interval=interval).kept
                self.assertGreater(kept, 0.99 * sized(steady, interval=interval).needed)

    def test_a_peak_is_kept_for_the_delay(self):
        self.assertGreaterEqual(sized([100] * 60 + [10] * 10).kept, 100)

    def test_an_older_peak_counts_half_as_much_for_each_delay_unless_it_was_one_sample(self):
        for minutes, kept in ((11, 57), (20, 57), (21, 28.5), (41, 11.4)):
            self.assertAlmostEqual(sized([100] * 60 + [10] * minutes).kept, kept, delta=1)
        self.assertLess(sized([10] * 60 + [1000] + [10] * 25).kept, 20)

    def test_a_spike_that_has_passed_needs_nothing(self):
        for high, since in itertools.product((1, 2, 5), repeat=2):
            self.assertLess(sized([100] * 60 + [10000] * high + [100] * since).needed, 115)

    def test_a_rate_that_died_away_needs_nothing(self):
        self.assertEqual(sized([100] * 10 + [0] * 100), (0, 0, 0, 0))

    def test_a_gap_or_a_short_history_allows_growth_only(self):
        for rate in ([100] * 60 + [None], [100] * 60 + [None] + [100] * 9, [100] * 10):
            found = sized(rate)
            self.assertIsNone(found.kept)
            self.assertAlmostEqual(found.needed, 114)

    def test_old_samples_say_nothing(self):
        for rate in ([], [None] * 9, [100] * 60 + [None] * 3):
            self.assertIsNone(sized(rate))

    def test_the_paper_sizes_for_the_latest_rate(self):
        self.assertEqual(sized([100, 300, 20], policy=PAPER), (20, 300, 20, 20))

    def test_a_noisy_wave_is_served_in_time_without_waste(self):
        draw = random.Random(2).gauss
        rates = [(300 - 200 * math.cos(minute / 50)) * draw(1, 0.03) for minute in range(600)]
        score = benchmark.score(rates, lambda snapshot: dsm.plan(snapshot, "scale"))
        least_hours = sum(math.ceil(rate / benchmark.MEMBER_RATE) for rate in rates) / 60
        self.assertLess(score.late_pct, 0.5)
        self.assertLess(score.server_hours, 1.35 * least_hours)
        self.assertLess(score.changes, 2 * 4 * 400 / benchmark.MEMBER_RATE)
