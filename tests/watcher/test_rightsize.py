import unittest
from datetime import datetime, timezone

from dsm_watcher.options import CONF
from dsm_watcher.strategies.rightsize import Rightsize


class RightsizeTest(unittest.TestCase):
    def test_a_fine_interval_does_not_multiply_a_weeks_samples(self):
        CONF.set_override("sample_interval", 10, "dsm")
        self.addCleanup(CONF.clear_override, "sample_interval", "dsm")
        strategy = Rightsize(config=None)
        for parameters, expected in (
            ({}, (300, 2016)),
            ({"history_hours": 720}, (300, 8640)),
            ({"mode": "paper"}, (10, 360)),
        ):
            strategy.parameters = Rightsize.parameter_type().parse(parameters)
            window = strategy.window(datetime.now(timezone.utc))
            self.assertEqual(expected, (window.interval, window.samples))
