import unittest

from dsm.core import figures, strategies
from dsm.core.figures import HotThresholds
from dsm.core.model.plan import Migrate, Note, Park, Plan, Wake
from dsm.core.reasons import Rule
from dsm.report import wording
from tests.unit.clouds import Cloud

WHY = Rule.STATED(text="")


def effect(cloud, *steps):
    plan, snapshot = Plan(), cloud.snapshot()
    for step in steps:
        plan.add(step)
    return snapshot, plan, figures.before_and_after(snapshot, plan, HotThresholds())


def tables(cloud, *steps):
    return {table.title: table.rows for table in wording.plan_tables(*effect(cloud, *steps))}


class FiguresTest(unittest.TestCase):
    def setUp(self):
        self.cloud = Cloud(a=[45, 45], b=[10], c=[])
        self.move = Migrate(server="a0", source="a", destination="b", reason=WHY)

    def test_a_move_takes_its_load_along(self):
        before, after = effect(self.cloud, self.move)[-1]
        self.assertEqual((1, 0), (before.hot_hosts, after.hot_hosts))
        self.assertEqual([0.45, 0.55, 0], after.cpu_share.tolist())
        self.assertLess(after.balance_degree, before.balance_degree)

    def test_parking_saves_watts_only_where_it_cuts_the_power(self):
        park = Park(host="c", reason=WHY)
        for powers_off, watts, word in (False, 600, "parked"), (True, 425, "off"):
            self.cloud.hosts["c"]["powers_off"] = powers_off
            before, after = effect(self.cloud, park)[-1]
            self.assertEqual((600, watts, 2), (before.watts, after.watts, after.hosts_in_use))
            self.assertEqual([["c", "0%", word, "0%", word]], tables(self.cloud, park)["Load"])

    def test_waking_adds_watts_only_where_the_power_was_cut(self):
        self.cloud.park("c")
        self.move.destination = "c"
        for off, watts in (False, 600), (True, 425):
            self.cloud.hosts["c"].update(powered_off=off, up=not off, cpu=[], memory=[])
            before, after = effect(self.cloud, Wake(host="c", reason=WHY), self.move)[-1]
            self.assertEqual((watts, 600, 0.45), (before.watts, after.watts, after.cpu_share[2]))

    def test_memory_may_be_fuller_than_cpu(self):
        for strategy, given, expected in (
            ("balance", {}, (0.8, 0.9)),
            ("balance", {"upper_threshold": 0.95}, (0.95, 0.95)),
            ("consolidate", {"memory_threshold": 0.7}, (0.8, 0.7)),
            ("scale", {}, (0.8, 0.9)),
        ):
            parameters = strategies.STRATEGIES[strategy].parameters.parse(given)
            self.assertEqual(expected, HotThresholds.of(parameters))

    def test_a_plan_shows_its_cost_and_names(self):
        self.cloud.servers["a0"]["name"] = "web"
        self.move.copied_mb, self.move.seconds = 2560, 15
        snapshot, plan, result = effect(self.cloud, self.move)
        plan.notes.append(Note("a0", Rule.NEEDED_FOR_WAITING(server="a0", host="a")))
        summary = wording.plan_summary(snapshot, plan)
        self.assertEqual("1 step: 1 migrate, copying 2.5 GB in about 15 s.", summary)
        steps, _, notes = wording.plan_tables(snapshot, plan, result)
        self.assertEqual(["migrate web from a to b", "2.5 GB in 15 s"], steps.rows[0][1:3])
        self.assertNotIn("a0", "".join(notes.rows[0]))
