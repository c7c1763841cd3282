import unittest
from datetime import datetime, timezone
from unittest import mock

from dsm.core.model.records import Group
from dsm.core.reasons import Sizing
from dsm_watcher import connection
from dsm_watcher.options import CONF
from dsm_watcher.strategies import rightsize
from dsm_watcher.strategies.rightsize import Rightsize
from dsm_watcher.verdict import OPT_IN
from tests.unit.openstack.documents import inventory, node, server
from tests.watcher.engine import EngineTestCase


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


class LongPlanTest(EngineTestCase):
    def test_the_least_recommendations_are_left_out_and_members_still_take_turns(self):
        servers = [server(name) for name in "abcd"]
        for one, memory_mb in zip(servers, (8192, 8192, 8192, 16384), strict=True):
            one["flavor"] |= {"original_name": "own", "ram": memory_mb}
        for one in servers[0], servers[2]:
            one["metadata"] = {OPT_IN: "true"}
        self.inventory = inventory([node("a")], servers)
        self.inventory.groups.append(Group(policy="soft-affinity", members=tuple("abc")))
        self.configure(most_recommendations=1)
        self.patch(rightsize, "with_flavors", lambda snapshot, *_: snapshot)
        self.patch(connection, "cloud", mock.Mock())
        self.create_audit("dsm_rightsize")

        self.run_audit()

        steps = {one.input_parameters["server"]: one for one in self.actions("dsm_resize")}
        self.assertEqual(set("acd"), set(steps))
        self.assertEqual([steps["a"].uuid], steps["c"].parents)
        self.assertNotIn("relies_on", steps["c"].input_parameters)
        (note,) = self.actions("dsm_note")
        left_out = Sizing.RECOMMENDATIONS_LEFT_OUT(count=1)
        self.assertEqual(str(left_out), note.input_parameters["notes"][0]["text"])
        headlines = {one["name"]: one["value"] for one in self.plans()[-1].global_efficacy}
        self.assertEqual(4 * 3, headlines["vcpus_freed"])


class MonthTest(EngineTestCase):
    def test_only_servers_that_will_shrink_are_read_for_a_month_and_a_job_keeps_its_cpus(self):
        servers = [server(name) for name in ("job", "idle", "advised")]
        for one in servers[:2]:
            one["metadata"] = {OPT_IN: "true"}
        self.inventory = inventory([node("a")], servers)
        steady, months = connection.telemetry().server_use, []

        def server_use(servers, window):
            use = steady(servers, window)
            if window.samples * window.interval == 31 * 86400:
                months.append([one.id for one in servers])
                use.cpu[months[-1].index("job"), 100:112] = 4
            return use

        self.patch(connection, "telemetry", lambda: mock.Mock(server_use=server_use))
        self.patch(rightsize, "with_flavors", lambda snapshot, *_: snapshot)
        self.patch(connection, "cloud", mock.Mock())
        self.create_audit("dsm_rightsize")

        self.run_audit()

        self.assertEqual([{"job", "idle"}], list(map(set, months)))
        steps = [one.input_parameters for one in self.actions("dsm_resize")]
        cut = {step["server"] for step in steps if step["vcpus"] < 4}
        self.assertEqual({"idle", "advised"}, cut)
