"""The hosts to try when Nova's scheduler refuses the planned one."""

import unittest

import dsm
from dsm.core.model.plan import Migrate
from tests.unit.clouds import Cloud


class AlternativesTest(unittest.TestCase):
    def setUp(self):
        self.cloud = Cloud(a=[5], b=[], c=[5], d=[5], e=[], f=[], g=[], h=[5])
        self.cloud.servers["a0"].update(needs_scheduler=True, zone="east")
        self.cloud.servers["d0"].update(needs_scheduler=True)
        for name, host in self.cloud.hosts.items():
            host["zone"] = "west" if name == "e" else "east"

    def moves(self):
        plan = dsm.plan(self.cloud.snapshot(), "evacuate", hosts=["a", "h"], prefer=["b"])
        return {move.server: move for move in plan.of(Migrate)}

    def test_they_keep_to_the_zone_the_scope_and_the_plan_and_hosts_with_its_like_come_first(self):
        self.cloud.hosts["f"]["excluded"] = True
        self.cloud.park("g")
        move = self.moves()["a0"]
        self.assertEqual(("b", ["d", "c"]), (move.destination, move.alternatives))

    def test_an_ordinary_server_has_none(self):
        self.assertEqual([], self.moves()["h0"].alternatives)
