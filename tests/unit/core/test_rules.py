import unittest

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
