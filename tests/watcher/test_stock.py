import unittest

from dsm import Snapshot
from dsm.simulation import policies, scenario
from dsm.simulation.replay import replay
from tests.unit.simulation.base import cloud, host, hot_cloud, server


def summary(name, data):
    load = scenario.from_snapshot(Snapshot.from_dict(data), "").first_days(0.05)
    return replay(load, policies.load(name, "balance", {}, 0.8)).summary


class StockStrategies(unittest.TestCase):
    def test_the_balancers_relieve_a_hot_host(self):
        for name in "workload_balance", "workload_stabilization":
            with self.subTest(name):
                result = summary(name, hot_cloud())
                self.assertGreater(result.migrations, 0)
                self.assertEqual((result.overload, result.refused_steps), (0, 0))

    def test_consolidation_parks_a_host(self):
        data = cloud([host("a"), host("b")], [server("s", "a"), server("t", "b", 2)])
        result = summary("vm_workload_consolidation", data)
        self.assertEqual((result.migrations, result.hosts_awake), (1, 1))

    def test_consolidation_wakes_a_host(self):
        hosts = [host("a", cpu_ratio=1), host("b", enabled=False, parked=True)]
        result = summary(
            "vm_workload_consolidation", cloud(hosts, [server(n, "a", 4) for n in "stu"])
        )
        self.assertEqual(result.hosts_awake, 2)

    def test_a_move_that_nova_would_refuse_is_counted(self):
        groups = [{"policy": "anti-affinity", "members": ["s", "t"]}]
        data = cloud([host("a"), host("b")], [server("s", "a"), server("t", "b")], groups=groups)
        result = summary("vm_workload_consolidation", data)
        self.assertEqual((result.migrations, result.hosts_awake), (0, 2))
        self.assertGreater(result.refused_steps, 0)
