import random
import unittest

from dsm.core.load.convergence import Convergence

INTERVAL_S, SAMPLE_S = 120, 5


def migrate(memory_mb, link_mb_s, dirty_mb_s, working_mb):
    """How a simulated pre-copy ends, and when."""
    convergence, remaining, pass_s = Convergence(INTERVAL_S), memory_mb, 0
    for tick in range(1, 10**6):
        remaining, pass_s = remaining - link_mb_s / 10, pass_s + 0.1
        if remaining <= 0:
            remaining, pass_s = min(dirty_mb_s * pass_s, working_mb), 0
            if remaining < link_mb_s / 2:
                return "arrived", tick / 10
        if tick % (10 * SAMPLE_S) == 0 and convergence.has_stalled(tick / 10, remaining):
            return "stalled", tick / 10
    return "endless", None


class ConvergenceTest(unittest.TestCase):
    def test_a_move_that_gains_on_its_guest_is_never_given_up(self):
        draw = random.Random(1).uniform
        for _ in range(100):
            memory_mb, link = 2 ** draw(10, 18), draw(100, 1000)
            move = memory_mb, link, link * draw(0, 0.7), memory_mb
            self.assertEqual("arrived", migrate(*move)[0], move)

    def test_a_move_that_does_not_is_given_up_within_minutes(self):
        draw = random.Random(2).uniform
        for _ in range(100):
            memory_mb, link = 2 ** draw(12, 15), draw(200, 1000)
            move = memory_mb, link, link * draw(1.1, 5), memory_mb * draw(0.3, 1)
            ending, seconds = migrate(*move)
            self.assertEqual("stalled", ending, move)
            self.assertLess(seconds, 15 * 60, move)

    def test_a_dead_link_is_given_up_after_two_intervals(self):
        self.assertEqual(("stalled", 2 * INTERVAL_S + SAMPLE_S), migrate(4096, 0, 0, 0))
