"""Pauses, budgets, opt-outs and other plans hold every strategy."""

import random
import unittest
from datetime import timedelta

import dsm
from dsm.core import limits
from dsm.core.enforcement import within_limits
from dsm.core.errors import InvalidInput
from dsm.core.model.activity import Activity
from dsm.core.model.plan import Migrate, Park, Plan, Resize, SetRatio, Wake
from dsm.core.reasons import Held, Move
from dsm.core.state import CloudState
from dsm.openstack.actions import codes_in
from dsm.report.anonymize import anonymized
from tests.unit.clouds import NOW, Cloud, ago

PAUSE = {"by": "ana@desk", "comment": "Ceph", "since": ago(5)}


def snapshot(cloud, pauses=(), activities=(), **settings):
    facts = {"pauses": list(pauses), "activities": list(activities), "settings": settings}
    return dsm.Snapshot.from_dict(cloud.data() | facts)


def activity(action="migrate", status="completed", minutes=10, **fields):
    purpose = {"purpose": "relief"} if action == "migrate" else {}
    return {"action": action, "status": status, "time": ago(minutes), **purpose, **fields}


def codes(plan):
    return {code for note in plan.notes for code in codes_in(note.reason)}


def sources(plan):
    return {move.source for move in plan.of(Migrate)}


def hot():
    """Hosts a and b need one move each."""
    return Cloud(a=[15] * 6, b=[15] * 6, c=[5], d=[5], e=[5], f=[5])


class PauseTest(unittest.TestCase):
    def test_no_strategy_plans_anything(self):
        paused = snapshot(hot(), [PAUSE])
        asked = {"evacuate": {"hosts": "c"}, "make_room": {"vcpus": 1, "memory_mb": 399_000}}
        for strategy in dsm.core.strategies.STRATEGIES:
            plan = dsm.plan(paused, strategy, **asked.get(strategy, {}))
            self.assertEqual(([], {Held.PAUSED.code}), (plan.steps, codes(plan)), strategy)

    def test_it_ends_by_itself(self):
        plan = dsm.plan(snapshot(hot(), [PAUSE | {"until": ago(1)}]), "balance")
        self.assertEqual({"a", "b"}, sources(plan))

    def test_an_aggregate_is_planned_around(self):
        cloud = hot()
        for host in "acde":
            cloud.hosts[host]["open_aggregates"] = ["rack"]
        for facts in (
            {"pauses": [PAUSE | {"aggregate": "rack"}]},
            {"opt_out_aggregates": ["rack"]},
        ):
            moves = dsm.plan(snapshot(cloud, **facts), "balance").of(Migrate)
            self.assertEqual({("b", "f")}, {(move.source, move.destination) for move in moves})

    def test_hosts_are_still_woken_when_dsm_has_paused_itself(self):
        cloud = hot()
        cloud.park("f")
        plan = dsm.plan(snapshot(cloud, [PAUSE | {"automatic": True}]), "consolidate")
        self.assertEqual([("wake", "f")], [(step.action, step.host) for step in plan.steps])


class FailuresTest(unittest.TestCase):
    def pauses(self, *endings, servers="pqr"):
        """Each ending is a project's letter, and + - or ? for completed, failed or aborted."""
        statuses = {"+": "completed", "-": "failed", "?": "aborted"}
        moves = [
            Activity(action="migrate", time=NOW + timedelta(n), project=p, status=statuses[end])
            for n, (p, end) in enumerate(endings)
        ]
        shares = limits.project_shares(servers)
        return bool(limits.why_to_pause(limits.failures_in_a_row(moves), 5, shares))

    def test_only_failures_in_a_row_count(self):
        self.assertTrue(self.pauses("p+", "p-", "q-", "r?", "r-", "p-", "q-"))
        self.assertFalse(self.pauses("p-", "q-", "r+", "r-", "p-", "q-"))
        self.assertFalse(self.pauses("p-", "q-", "r?", "r?", "p-", "q-"))

    def test_one_project_is_not_enough_unless_it_is_the_only_one(self):
        self.assertFalse(self.pauses(*["p-"] * 50, "q-"))
        self.assertFalse(self.pauses(*["p-"] * 50, servers="p" * 99 + "q"))
        self.assertTrue(self.pauses(*["p-"] * 5, servers="pp"))


class BudgetTest(unittest.TestCase):
    def test_the_default_grows_with_the_cloud(self):
        self.assertEqual([60, 300, 6000], list(map(limits.default_moves_per_hour, (8, 500, 10000))))

    def test_only_the_last_hours_own_moves_count(self):
        free = [activity(minutes=61), activity(purpose="request"), activity("resize", "running")]
        for spent, expected in ((1, 2), (2, 1), (3, 0)):
            facts = snapshot(hot(), [], free + [activity()] * spent, moves_per_hour=3)
            plan = dsm.plan(facts, "balance")
            self.assertEqual(expected, len(plan.steps))
            self.assertIn(Held.BUDGET_SPENT.code, codes(plan))

    def test_draining_leaves_a_third_for_relief_and_no_host_half_empty(self):
        cloud = Cloud(**{host: [2] * 3 for host in "abcdefgh"})
        plan = dsm.plan(snapshot(cloud, moves_per_hour=12), "consolidate", spare_hosts=0)
        self.assertEqual(6, len(plan.of(Migrate)))
        self.assertEqual(sources(plan), {park.host for park in plan.of(Park)})

    def test_a_project_cannot_spend_it_all(self):
        cloud = hot()
        for server in cloud.servers.values():
            server["project"] = server["host"]
        facts = snapshot(cloud, [], [activity(project="a")] * 5, moves_per_hour=10)
        plan = dsm.plan(facts, "balance")
        self.assertEqual({"b"}, sources(plan))
        self.assertIn(Held.PROJECT_BUDGET_SPENT.code, codes(plan))

    def test_an_operators_drain_is_not_starved(self):
        facts = snapshot(hot(), moves_per_hour=0, relief_only_hours=["00:00-24:00"])
        self.assertEqual({"c"}, sources(dsm.plan(facts, "evacuate", hosts="c")))

    def test_relief_only_hours(self):
        cloud = Cloud(a=[15] * 6, **{host: [2] for host in "bcdef"})
        for hours, zone, drains in (  # It is noon in UTC.
            ("08:00-18:00", "UTC", False),
            ("08:00-12:00", "UTC", True),
            ("22:00-06:00", "UTC", True),
            ("20:00-06:00", "Asia/Tokyo", False),
        ):
            facts = snapshot(cloud, relief_only_hours=[hours], time_zone=zone)
            plan = dsm.plan(facts, "consolidate")
            self.assertIn("a", sources(plan))
            self.assertEqual(drains, sources(plan) != {"a"}, hours)

    def test_wrong_settings_are_named(self):
        with self.assertRaisesRegex(InvalidInput, "relief_only_hours"):
            snapshot(hot(), relief_only_hours=["8-18"])
        with self.assertRaisesRegex(InvalidInput, "time_zone"):
            snapshot(hot(), relief_only_hours=["08:00-18:00"], time_zone="Mars/Olympus")

    def test_projects_opt_out_and_a_wrong_id_is_noted(self):
        cloud = hot()
        for server in cloud.on("a"):
            server["project"] = "bank"
        plan = dsm.plan(snapshot(cloud, opt_out_projects=["bank", "bnak"]), "balance")
        self.assertEqual({"b"}, sources(plan))
        self.assertLessEqual(
            {Held.PROJECT_OPTED_OUT.code, Held.OPT_OUT_UNMATCHED.code}, codes(plan)
        )


class OtherPlansTest(unittest.TestCase):
    def test_relief_that_is_on_its_way_is_not_planned_again(self):
        coming = activity(status="pending", server="a0", host="a", destination="c")
        plan = dsm.plan(snapshot(hot(), [], [coming]), "consolidate", spare_hosts=0)
        self.assertEqual(({"b"}, []), (sources(plan), plan.of(Park)))

    def test_a_host_that_is_about_to_be_parked_is_sent_nothing(self):
        cloud = Cloud(a=[15] * 6, b=[], c=[50])
        plan = dsm.plan(snapshot(cloud, [], [activity("park", "pending", host="b")]), "balance")
        self.assertEqual({"c"}, {move.destination for move in plan.of(Migrate)})

    def test_a_host_that_is_being_woken_is_awaited(self):
        cloud = Cloud(a=[15] * 6, b=[], c=[])
        cloud.park("b")
        cloud.park("c")
        (wake,) = dsm.plan(cloud.snapshot(), "consolidate", spare_hosts=0).of(Wake)
        facts = snapshot(cloud, [], [activity("wake", "running", host=wake.host)])
        self.assertEqual([], dsm.plan(facts, "consolidate", spare_hosts=0).steps)

    def test_only_a_resize_that_has_begun_keeps_its_server(self):
        for status, expected in (("pending", {"a", "b"}), ("running", {"b"})):
            resizes = [activity("resize", status, server=f"a{n}") for n in range(6)]
            self.assertEqual(expected, sources(dsm.plan(snapshot(hot(), [], resizes), "balance")))


class AnyStrategyTest(unittest.TestCase):
    def test_what_a_strategy_plans_regardless_is_dropped_with_what_relies_on_it(self):
        cloud = hot()
        cloud.hosts["a"]["open_aggregates"] = ["rack"]
        cloud.servers["c0"]["resize_opted_in"] = True
        why, size = Move.RELIEVES(cause="it is hot"), {"vcpus": 1, "memory_mb": 1, "flavor": "f"}
        draft = Plan()
        for step in (
            Resize(server="c0", reason=why, **size),
            Resize(server="d0", reason=why, **size),
            Migrate(server="a0", source="a", destination="c", reason=why, behind=[1]),
            Migrate(server="b0", source="b", destination="d", reason=why, after=[2]),
            SetRatio(host="a", resource="cpu", previous=1, ratio=2, reason=why),
            Migrate(server="b1", source="b", destination="e", reason=why, behind=[2]),
        ):
            draft.add(step)
        facts = snapshot(cloud, opt_out_aggregates=["rack"], relief_only_hours=["00:00-24:00"])

        plan = within_limits(facts, lambda: draft, requested=False)

        self.assertEqual([("d0", []), ("b1", [0])], [(s.server, s.behind) for s in plan.steps])

    def test_random_limits_leave_a_legal_plan_that_a_recording_repeats(self):
        for seed in range(25):
            rng, names = random.Random(seed), "abcdefgh"
            cloud = Cloud(**{h: [rng.choice((2, 15))] * rng.randrange(7) for h in names})
            for server in cloud.servers.values():
                server["project"] = rng.choice("pqr")
            closed, budget = rng.choice(names), rng.randrange(8)
            cloud.hosts[closed]["open_aggregates"] = ["rack"]
            facts = snapshot(
                cloud,
                [PAUSE | {"aggregate": "rack"}],
                [activity(project="q")],
                moves_per_hour=budget + 1,
                opt_out_projects=["p"],
            )
            plan, state = dsm.plan(facts, "consolidate"), CloudState(facts)
            self.assertLessEqual(len(plan.of(Migrate)), budget)
            for move in plan.of(Migrate):
                self.assertNotIn(closed, (move.source, move.destination))
                self.assertNotEqual("p", cloud.servers[move.server]["project"])
            again = dsm.plan(dsm.Snapshot.from_dict(facts.to_dict()), "consolidate")
            self.assertEqual(plan, again)
            nameless = dsm.plan(dsm.Snapshot.from_dict(anonymized(facts.to_dict())), "consolidate")
            self.assertEqual(len(plan.steps), len(nameless.steps))
            for step in plan.steps:
                self.assertEqual([], state.check(step), seed)
                state.apply(step)


class PatchingTest(unittest.TestCase):
    def consolidate(self, cloud):
        cloud.hosts["b"]["traits"] = ["CUSTOM_DSM_PATCH_0123ABCD_DONE_AT_1700000000"]
        return dsm.plan(snapshot(cloud), "consolidate")

    def test_nothing_is_drained_or_parked_until_the_round_ends(self):
        cloud = Cloud(a=[5], b=[5], c=[5], d=[])
        self.assertTrue(dsm.plan(snapshot(cloud), "consolidate").of(Park))
        plan = self.consolidate(cloud)
        self.assertEqual([], plan.steps)
        held = Held.NOTHING_PARKED(cause=Held.PATCHING(hosts=["b"]))
        self.assertEqual([held], [note.reason for note in plan.notes])

    def test_hot_hosts_are_still_relieved(self):
        self.assertEqual({"a", "b"}, sources(self.consolidate(hot())))

    def test_hosts_are_still_woken(self):
        cloud = Cloud(a=[15] * 6, b=[15] * 6, c=[])
        cloud.hosts["c"] |= {"enabled": False, "parked": True}
        self.assertEqual(["c"], [step.host for step in self.consolidate(cloud).of(Wake)])
