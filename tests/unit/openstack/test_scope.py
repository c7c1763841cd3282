import unittest

from dsm.openstack.scope import Scope
from tests.unit.openstack.documents import inventory, node, server


def inside(*rules):
    """The names of the hosts and the ids of the servers in the scope."""
    cloud = inventory(
        [node("a", ["gold"], zone="east"), node("b", ["tin", "new"]), node("c", zone="east")],
        [server("1", metadata={"tier": "Gold"}), server("2", tenant_id="bank"), server("3")],
    )
    Scope([{"storage": []}, {"compute": list(rules)}]).apply(cloud)
    hosts = [host.name for host in cloud.hosts if not host.excluded]
    return "".join(hosts + [one.id for one in cloud.servers if one.movable])


class ScopeTest(unittest.TestCase):
    def test_choosing_hosts(self):
        self.assertEqual("abc123", inside())
        self.assertEqual("a123", inside({"host_aggregates": [{"name": "gold"}]}))
        self.assertEqual("b123", inside({"host_aggregates": [{"id": 2}]}))
        self.assertEqual("ab123", inside({"host_aggregates": [{"id": "*"}]}))
        self.assertEqual("ac123", inside({"availability_zones": [{"name": "east"}]}))
        both = {"availability_zones": [{"name": "nova"}]}, {"host_aggregates": [{"name": "gold"}]}
        self.assertEqual("ab123", inside(*both))

    def test_a_scope_that_matches_nothing_holds_no_host(self):
        self.assertEqual("123", inside({"host_aggregates": [{"name": "glod"}]}))
        self.assertEqual("123", inside({"availability_zones": []}))

    def test_exclusions(self):
        for expected, rule in {
            "bc123": {"compute_nodes": [{"name": "a.example.org"}]},
            "ac123": {"host_aggregates": [{"name": "tin"}]},
            "abc23": {"instance_metadata": [{"tier": "gold"}, {"other": True}]},
            "abc13": {"projects": [{"uuid": "bank"}]},
            "abc12": {"instances": [{"uuid": "3"}]},
        }.items():
            self.assertEqual(expected, inside({"exclude": [rule]}))
