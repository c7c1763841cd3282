import math
import types
import unittest
from datetime import datetime, timedelta, timezone

import dsm
from dsm.openstack.actions import Action, with_real_destinations
from dsm.report import history

NOW = datetime(2026, 1, 1, 12, tzinfo=timezone.utc)


def move(uuid="1", minutes_ago=22, state="SUCCEEDED", message=None, **fields):
    step = {"server": "s", "source": "a", "destination": "b", "seconds": 60, "expected_cpu": 0.4}
    end = NOW - timedelta(minutes=minutes_ago)
    made = end - timedelta(minutes=5)
    return Action(uuid, "plan", "dsm_migrate", state, message, step | fields, made, end)


def measured(**cores):
    """Each host's cores of 10, before and after. Samples that straddle the move say 10."""
    hosts = [
        {"name": name, "cpus": 10, "memory_mb": 100, "cpu": [was] * 4 + [10] + [became] * 4}
        for name, (was, became) in cores.items()
    ]
    document = {"version": 1, "time": NOW.isoformat(), "interval": 300}
    return dsm.Snapshot.from_dict(document | {"hosts": hosts, "servers": []})


def effect(moves, snapshot):
    return next(history.entries(moves[:1], moves, snapshot)).effect


class HistoryTest(unittest.TestCase):
    def test_verdicts(self):
        for verdict, source, destination in (
            ("relieved", (9, 6), (1, 4)),
            ("source_hot", (9, 9), (1, 4)),
            ("destination_hot", (9, 6), (1, 9)),
            ("none_hot", (2, 0), (1, 3)),
            ("none_hot", (2, None), (1, 3)),
            ("unmeasured", (9, None), (1, 4)),
            ("unmeasured", (9, 6), (1, None)),
        ):
            found = effect([move()], measured(a=source, b=destination))
            self.assertEqual(verdict, found.verdict, (source, destination))
            self.assertEqual(source[0] / 10, found.source_before.cpu)

    def test_a_move_that_is_too_new_or_has_no_telemetry(self):
        cloud = measured(a=(9, 6), b=(1, 4))
        self.assertEqual("unmeasured", effect([move(minutes_ago=4)], cloud).verdict)
        self.assertEqual("unmeasured", effect([move()], None).verdict)

    def test_the_forecast_is_that_of_the_whole_plan(self):
        moves = [move(), move("2", expected_cpu=0.6), move("3", state="SKIPPED", expected_cpu=0.7)]
        forecast = effect(moves, None).destination_forecast
        self.assertEqual(0.6, forecast.cpu)
        self.assertTrue(math.isnan(forecast.memory))

    def test_a_failure_has_its_innermost_code_and_words_without_codes(self):
        failed = move(state="FAILED", message="Action failed: [move_ended move_failed] No: [a] b")
        (entry,) = history.entries([failed], [failed], None)
        self.assertEqual(("move_failed", "No: [a] b"), (entry.code, entry.message))

    def test_a_move_that_went_to_an_alternative(self):
        def record(number, host, minutes_ago):
            time = (NOW - timedelta(minutes=minutes_ago)).isoformat()
            return {"id": number, "instance_uuid": "s", "dest_compute": host, "created_at": time}

        records = [record(3, "b", 1), record(2, "c", 23), record(1, None, 24)]
        nova = types.SimpleNamespace(migrations=lambda since: records)
        (made,) = with_real_destinations([move(alternatives=["c"])], nova)
        self.assertEqual("c", made.input_parameters["destination"])
        self.assertNotIn("expected_cpu", made.input_parameters)
