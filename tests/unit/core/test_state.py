import copy
import random
import unittest

import numpy as np

from dsm.core import ordering
from dsm.core.model.plan import Migrate, Park, Plan, Wake
from dsm.core.model.snapshot import Snapshot
from dsm.core.reasons import Move
from dsm.core.state import CloudState
from tests.unit.clouds import Cloud
from tests.unit.migration import checker
from tests.unit.migration.test_properties import random_cloud

WHY = Move.EMPTY()


def move(server, source, destination, **fields):
    return Migrate(server=server, source=source, destination=destination, reason=WHY, **fields)


def random_moves(state, chance, count):
    """Any that pass the check, so that many count on the room that others free."""
    hosts = [host.name for host in state.snapshot.hosts]
    for server in chance.sample(state.snapshot.servers, min(count, len(state.snapshot.servers))):
        for destination in chance.sample(hosts, len(hosts)):
            if not state.check(step := move(server.id, server.host, destination)):
                state.apply(step)
                break


def codes(reasons):
    return [reason.code for reason in reasons]


class CheckTest(unittest.TestCase):
    def test_a_host_is_refused_exactly_when_there_is_a_reason(self):
        for seed in range(15):
            state = CloudState(random_cloud(seed).snapshot())
            for server in state.snapshot.servers:
                unexplained = [not state.refusals(server, host) for host in state.all_hosts]
                self.assertEqual(state.allowed(server, state.all_hosts).tolist(), unexplained)

    def test_every_reason_is_given(self):
        cloud = Cloud(a=[1], b=[1] * 20)
        cloud.hosts["a"].update(zone="east", cpu_features=["avx"])
        cloud.hosts["b"].update(zone="west", enabled=False)
        cloud.servers["a0"]["zone"] = "east"
        cloud.groups = [{"policy": "anti-affinity", "members": ["a0", "b0", "deleted"]}]
        reasons = CloudState(cloud.snapshot()).check(move("a0", "a", "b"))
        self.assertEqual(
            ["disabled", "no_room", "outside_zone", "lacks_cpu_features", "breaks_anti_affinity"],
            codes(reasons),
        )
        self.assertEqual({"resource": "MEMORY_MB", "short": 20_000}, reasons[1].details)

    def test_a_pinned_server_is_charged_to_its_own_class(self):
        cloud = Cloud(a=[1, 1], b=[])
        cloud.hosts["a"]["resources"] = {"PCPU": 16}
        cloud.servers["a0"]["resources"] = {"PCPU": 16, "VCPU": 0}
        state = CloudState(cloud.snapshot())
        free = dict(zip(state.resources.classes, state.free[:, 0].tolist(), strict=True))
        self.assertEqual((384, 0), (free["VCPU"], free["PCPU"]))
        (reason,) = state.check(move("a0", "a", "b"))
        self.assertEqual({"resource": "PCPU", "short": 16}, reason.details)

    def test_an_open_aggregate_binds_only_those_that_name_it(self):
        cloud = Cloud(a=[1, 1, 1], b=[])
        cloud.hosts["a"]["open_aggregates"], cloud.hosts["b"]["open_aggregates"] = ["new"], ["old"]
        cloud.servers["a1"]["member_of"] = [["new", "newer"]]
        cloud.servers["a2"]["forbidden_aggregates"] = ["old"]
        state = CloudState(cloud.snapshot())
        self.assertEqual(
            [[], ["outside_aggregate"], ["forbidden_aggregate"]],
            [codes(state.check(move(server, "a", "b"))) for server in cloud.servers],
        )

    def test_a_hint_binds_only_its_carrier(self):
        cloud = Cloud(a=[1, 1], b=[])
        cloud.groups = [{"policy": "affinity", "members": ["a0", "a1"], "carrier": "a0"}]
        state = CloudState(cloud.snapshot())
        self.assertEqual(["breaks_affinity"], codes(state.check(move("a0", "a", "b"))))
        self.assertEqual([], state.check(move("a1", "a", "b")))

    def test_a_move_that_has_become_harmful_is_refused(self):
        state = CloudState(Cloud(a=[20, 20], b=[70]).snapshot())
        self.assertEqual([], state.check(move("a0", "a", "b")))
        self.assertEqual(
            ["overloads"], codes(state.check(move("a0", "a", "b", upper_threshold=0.8)))
        )

    def test_a_host_is_not_parked_once_it_is_needed(self):
        state = CloudState(Cloud(a=[1] * 15, b=[1] * 15, c=[]).snapshot())
        self.assertEqual([], state.check(Park(host="c", reason=WHY)))
        needed = state.check(Park(host="c", spare_hosts=1, reason=WHY))
        self.assertEqual(["needed_for_restart"], codes(needed))
        self.assertEqual(["not_empty"], codes(state.check(Park(host="a", reason=WHY))))
        self.assertEqual(["not_parked"], codes(state.check(Wake(host="c", reason=WHY))))
        self.assertEqual(["unknown"], codes(state.check(Wake(host="gone", reason=WHY))))


class ApplyTest(unittest.TestCase):
    def test_steps_wait_for_the_room_that_they_count_on(self):
        chained = 0
        for seed in range(40):
            cloud = random_cloud(seed)
            for host in cloud.hosts.values():
                host["cpu_ratio"] = 1.1
            state = CloudState(cloud.snapshot())
            random_moves(state, random.Random(seed), 40)
            checker.check(cloud.data(), state.plan.to_dict()["steps"])
            chained += sum(bool(step.after) for step in state.plan.steps)
        self.assertGreater(chained, 50)

    def test_a_trial_leaves_no_trace(self):
        for seed in range(15):
            tried, plain = (CloudState(random_cloud(seed).snapshot()) for _ in range(2))
            with tried.trial():
                random_moves(tried, random.Random(-1), 10)
                with tried.trial() as inner:
                    random_moves(tried, random.Random(-2), 10)
                    inner.commit()
            for state in (tried, plain):
                random_moves(state, random.Random(seed), 20)
            tried.roll_forward(tried.roll_back(0))
            self.assertEqual(plain.plan, tried.plan)
            self.assertEqual(plain.residents, tried.residents)
            np.testing.assert_array_equal(plain.free, tried.free)


class OrderingTest(unittest.TestCase):
    def ordered(self, steps, **settings):
        data = Cloud().data() | {"settings": settings}
        snapshot, plan = Snapshot.from_dict(data), Plan()
        for step in steps:
            plan.add(copy.copy(step))
        ordering.take_turns(snapshot, plan)
        return plan, ordering.duration_s(snapshot, plan)

    def test_the_limits_hold_in_any_order_that_the_edges_allow(self):
        for seed in range(100):
            chance = random.Random(seed)
            per_host, per_cloud = chance.randint(1, 2), chance.randint(1, 5)
            steps = [
                move("s", *chance.sample("abcdefg", 2), seconds=chance.randint(1, 99), after=after)
                for n in range(25)
                for after in [chance.sample(range(n), min(n, chance.randint(0, 1)))]
            ]
            plan, _ = self.ordered(
                steps, parallel_migrations=per_cloud, parallel_migrations_per_host=per_host
            )
            self.assertEqual([step.after for step in steps], [step.after for step in plan.steps])
            done = set()
            while running := [
                s for s in plan.steps if s.id not in done and done >= {*s.after, *s.behind}
            ]:
                busy = [host for step in running for host in (step.source, step.destination)]
                self.assertLessEqual(max(map(busy.count, busy)), per_host)
                self.assertLessEqual(len(running), per_cloud)
                done.add(chance.choice(running).id)
            self.assertEqual(25, len(done))

    def test_hosts_drain_side_by_side_although_the_plan_lists_them_in_turn(self):
        steps = [move("s", f"from-{h}", f"to-{h}", seconds=30) for h in range(4) for _ in range(10)]
        self.assertEqual(300, self.ordered(steps)[1])

    def test_a_step_that_copies_nothing_does_not_queue(self):
        steps = [move("s", "a", "b"), move("s", "c", "d"), Wake(host="e", reason=WHY)]
        plan, _ = self.ordered(steps, parallel_migrations=1)
        self.assertEqual([[], [0], []], [step.behind for step in plan.steps])
