import unittest

import dsm
from dsm.core import figures
from dsm.core.rules import Rules
from tests.unit.clouds import Cloud
from tests.unit.migration.test_properties import random_cloud


class RulesTest(unittest.TestCase):
    def test_a_host_is_refused_exactly_when_there_is_a_reason(self):
        for seed in range(15):
            snapshot = random_cloud(seed).snapshot()
            rules = Rules(snapshot)
            for server in snapshot.servers:
                allowed = rules.allows(server, rules.all_hosts) & rules.in_service
                unexplained = [not rules.refusals(server, host) for host in rules.all_hosts]
                self.assertEqual(allowed.tolist(), unexplained)

    def test_reasons(self):
        cloud = Cloud(a=[1], b=[1] * 20)
        cloud.hosts["a"].update(zone="east", cpu_features=["avx"])
        cloud.hosts["b"].update(zone="west", enabled=False)
        cloud.servers["a0"]["zone"] = "east"
        cloud.groups = [{"policy": "anti-affinity", "members": ["a0", "b0", "deleted"]}]
        snapshot = cloud.snapshot()
        self.assertEqual(
            [
                "it is disabled",
                "it has no room to allocate the memory",
                "it is not in zone east",
                "its CPU lacks avx",
                "it would break an anti-affinity group",
            ],
            Rules(snapshot).refusals(snapshot.servers[0], 1),
        )


class FiguresTest(unittest.TestCase):
    def test_before_and_after(self):
        snapshot = Cloud(a=[45, 45], b=[10], c=[]).snapshot()
        before, after = figures.outlook(snapshot, dsm.plan(snapshot, "consolidate", spare_hosts=0))
        self.assertEqual((1, 3, 600), (before.hot_hosts, before.hosts_in_use, before.watts))
        self.assertEqual((0, 2, 425), (after.hot_hosts, after.hosts_in_use, after.watts))
        self.assertLess(after.balance_degree, before.balance_degree)
