import json
import unittest

import numpy as np

import dsm
from tests.unit.clouds import Cloud
from tests.unit.migration.test_properties import random_cloud


class SnapshotTest(unittest.TestCase):
    def setUp(self):
        self.data = Cloud(a=[1, 2], b=[3]).data()

    def assert_refused(self, *words):
        with self.assertRaises(dsm.InvalidInput) as caught:
            dsm.Snapshot.from_dict(self.data)
        for word in words:
            self.assertIn(word, str(caught.exception))

    def test_series_line_up_at_their_last_sample(self):
        for server, cpu in zip(self.data["servers"], ([1, None, 3], [4], []), strict=True):
            server["cpu"] = cpu
        np.testing.assert_array_equal(
            [[1, np.nan, 3], [np.nan, np.nan, 4], [np.nan] * 3],
            dsm.Snapshot.from_dict(self.data).server_use.cpu,
        )

    def test_arrays_read_as_lists_do(self):
        grid = np.arange(40.0).reshape(5, 8)
        grid[1, 2] = np.nan
        for rows in (
            grid[:3],
            grid[::-2, 2:7:2],
            grid.T[1:4],
            [grid[0], grid[1], grid[3]],
            [grid[0], grid[1, :5], grid[2]],
            [grid[0]] * 3,
            [grid[0].copy(), [1, None], ()],
            grid[:3].astype(np.float32),
            grid[2:].astype(int),
        ):
            read = []
            for form in (lambda row: row, list):
                for server, row in zip(self.data["servers"], rows, strict=True):
                    server["cpu"] = form(row)
                read.append(dsm.Snapshot.from_dict(self.data).server_use.cpu)
            np.testing.assert_array_equal(*read, strict=True)

    def test_rows_of_one_array_are_checked_and_not_copied(self):
        week = np.ones((3, 10))
        for server, row in zip(self.data["servers"], week[:, 2:], strict=True):
            server["cpu"] = row
        cpu = dsm.Snapshot.from_dict(self.data).server_use.cpu
        self.assertTrue(np.shares_memory(week, cpu))
        self.assertFalse(cpu.flags.writeable)
        week[1, 5] = -1
        self.assert_refused("a1", "`cpu`")

    def test_a_stored_snapshot_gives_the_same_plan(self):
        for seed in range(20):
            snapshot = random_cloud(seed).snapshot()
            stored = json.loads(json.dumps(snapshot.to_dict(), allow_nan=False))
            again = dsm.Snapshot.from_dict(stored)
            self.assertEqual(stored, again.to_dict())
            self.assertEqual(dsm.plan(snapshot, "consolidate"), dsm.plan(again, "consolidate"))

    def test_the_input_is_not_changed(self):
        before = json.dumps(self.data)
        dsm.plan(dsm.Snapshot.from_dict(self.data), "consolidate")
        self.assertEqual(before, json.dumps(self.data))

    def test_an_empty_cloud_needs_nothing(self):
        for cloud in (Cloud(), Cloud(a=[])):
            for strategy in ("balance", "consolidate", "rightsize", "scale"):
                self.assertEqual([], dsm.plan(cloud.snapshot(), strategy).steps)

    def test_a_newer_version(self):
        self.data.update(version=2, novelty=True)
        self.assert_refused("version 2")

    def test_an_unknown_host(self):
        self.data["servers"][2]["host"] = "z"
        self.assert_refused("b0", "'z'")

    def test_a_repeated_id(self):
        self.data["servers"][1]["id"] = "a0"
        self.assert_refused("server a0 2 times")

    def test_a_mistyped_field(self):
        self.data["servers"][1]["moveable"] = False
        self.assert_refused("moveable", "servers[1]")

    def test_a_time_with_no_offset(self):
        self.data["time"] = "2026-03-01T12:00:00"
        self.assert_refused("timezone", "time")

    def test_sizes_that_are_not_amounts(self):
        for size in (-1, float("nan"), float("inf"), "big", None):
            self.data["hosts"][1]["cpus"] = size
            self.assert_refused("hosts[1].cpus")

    def test_series_that_are_not_amounts(self):
        for series in ([-1], [float("inf")], ["busy"], [[1, 2]], "12", 5, {"1": 1}, [10**400]):
            self.data["servers"][1]["cpu"] = series
            self.assert_refused("a1", "`cpu`")
        for series in (-1, [np.inf], ["busy"], [[1, 2]], [-1, np.nan]):
            self.data["servers"][1]["cpu"] = np.array(series)
            self.assert_refused("a1", "`cpu`")

    def test_times_near_the_ends_of_the_calendar(self):
        for year in "0001", "9999":
            self.data["time"] = f"{year}-01-01T00:00:00Z"
            self.assert_refused(f"year {int(year)}")
        self.data.update(time="2026-01-01T00:00:00Z", interval=86400)
        self.data["servers"][0]["cpu"] = [1] * 365_000
        self.assert_refused("span 1,000 years")

    def test_a_reason_that_cannot_be_worded(self):
        for reason, cause in (
            ({"code": "novel"}, "no reason 'novel'"),
            ({"code": "wrong_state"}, "lacks the detail 'state'"),
            ({"code": "no_room", "details": {"short": "x", "resource": "y"}}, "wrong kind"),
            ({"code": "stated", "details": {"text": [{"code": "novel"}]}}, "no reason 'novel'"),
            ({"code": "stated", "details": {"text": {"a": 1}}}, "wrong kind"),
        ):
            self.data["notes"] = [{"subject": "b", "reason": reason}]
            self.assert_refused("note on b", cause)
            self.data["notes"], self.data["servers"][1]["why_fixed"] = [], reason
            self.assert_refused("a1", cause)
            del self.data["servers"][1]["why_fixed"]

    def test_a_nested_reason_is_read_back_and_worded_with_names(self):
        inner = {"code": "not_empty", "details": {"servers": ["a0", "a1"]}}
        outer = {"code": "stated", "details": {"text": inner}}
        self.data["notes"] = [{"subject": "a", "reason": outer}]
        self.data["servers"][0]["name"] = "web"
        snapshot = dsm.Snapshot.from_dict(self.data)
        self.assertEqual(snapshot.word(snapshot.notes[0].reason), "it holds web, a1")
        self.assertEqual(snapshot.to_dict()["notes"], self.data["notes"])

    def test_past_the_limits(self):
        self.data["hosts"] *= 50_001
        self.assert_refused("limit is 100,000")
        self.data = Cloud(a=[1] * 600).data()
        self.data["servers"][0]["cpu"] = [1] * 500_000
        self.assert_refused("a0's `cpu` spans 500,000 samples")
        self.data = Cloud(a=[1] * 600).data()
        for server in self.data["servers"]:
            server["cpu"] = np.broadcast_to(1.0, 500_000)
        self.assert_refused("limit of 250,000,000")


class ParametersTest(unittest.TestCase):
    def test_mistakes_are_named(self):
        snapshot = Cloud(a=[1]).snapshot()
        for parameters, message in (
            ({"uper_threshold": 0.5}, "Try upper_threshold"),
            ({"upper_threshold": 80}, "<= 1.*upper_threshold"),
            ({"upper_threshold": float("nan")}, "upper_threshold"),
            ({"lower_threshold": 0.9}, "lower_threshold .* under upper_threshold"),
            ({"mode": "fast"}, "mode"),
        ):
            with self.assertRaisesRegex(dsm.InvalidInput, message):
                dsm.plan(snapshot, "consolidate", **parameters)
        with self.assertRaisesRegex(dsm.InvalidInput, "Unknown strategy `balnce`"):
            dsm.plan(snapshot, "balnce")
