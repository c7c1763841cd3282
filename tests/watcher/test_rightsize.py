import hashlib
import json
import unittest
from datetime import datetime, timezone

from dsm_watcher.options import CONF
from dsm_watcher.strategies.rightsize import Rightsize


class RightsizeTest(unittest.TestCase):
    def test_the_schema_is_unchanged(self):
        """Any change, even to the help, makes Watcher cancel operators' audits."""
        schema = json.dumps(Rightsize.get_schema(), sort_keys=True)
        self.assertEqual(
            "b7ba48b65f878682", hashlib.sha256(schema.encode()).hexdigest()[:16], schema
        )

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
