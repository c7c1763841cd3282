import json
import unittest

import numpy as np

from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Usage
from dsm.core.strategies.rightsize import month
from dsm.core.strategies.rightsize.parameters import RightsizeParameters
from tests.unit.sizing.clouds import cloud, rightsize, server

MONTH = 31 * 288


def sizes(cpu, memory, **parameters):
    """The steps for an idle week at the end of this month, planned from a recorded snapshot."""
    snapshot = Snapshot.from_dict(cloud(server(resize_opted_in=True)))
    use = Usage(np.array([cpu], float), np.array([memory], float), np.empty((1, 0)))
    snapshot = month.with_month(snapshot, snapshot.servers, use, RightsizeParameters())
    plan = rightsize(json.loads(json.dumps(snapshot.to_dict())), **parameters)
    return [(step.vcpus, step.memory_mb) for step in plan.steps]


def with_job(idle, busy, samples=12):
    return [busy] * samples + [idle] * (MONTH - samples)


class MonthTest(unittest.TestCase):
    def test_the_size_covers_a_monthly_job(self):
        self.assertEqual([(4, 5524)], sizes(with_job(0.2, 3), with_job(1000, 3000)))
        self.assertEqual([], sizes(with_job(0.2, 8), with_job(1000, 15000)))

    def test_a_short_burst_counts_for_memory_alone(self):
        self.assertEqual([(1, 16384)], sizes(with_job(0.2, 8, 1), with_job(1000, 15000, 1)))

    def test_a_month_that_is_not_kept_changes_nothing(self):
        self.assertEqual([(1, 2524)], sizes([np.nan] * MONTH, []))

    def test_a_history_that_the_operator_sets_is_the_only_one(self):
        job = with_job(0.2, 8), with_job(1000, 15000)
        self.assertEqual([(1, 2524)], sizes(*job, history_hours=168))

    def test_it_is_needed_only_for_a_shrink_that_will_run(self):
        busy = server("busy", cpu=6, memory=9000, resize_opted_in=True)
        snapshot = Snapshot.from_dict(cloud(server(resize_opted_in=True), server("advised"), busy))
        for given, expected in ({}, ["a"]), ({"mode": "paper"}, []), ({"history_hours": 24}, []):
            needed = month.about_to_shrink(snapshot, RightsizeParameters(**given))
            self.assertEqual(expected, [one.id for one in needed])
