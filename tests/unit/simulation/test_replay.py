import unittest

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from dsm import Snapshot
from dsm.core.errors import InvalidInput
from dsm.core.load.cost import RESENT, SETUP_S
from dsm.core.model.plan import Migrate, Park, Plan, Resize, SetRatio, Start, Stop, Wake
from dsm.core.reasons import Rule
from dsm.simulation import experiment, policies, scenario
from dsm.simulation.executor import NO_COSTS, Costs
from dsm.simulation.replay import replay
from dsm.simulation.traces.generator import generate
from tests.unit.simulation.base import SAMPLES, cloud, host, hot_cloud, server

WHY = Rule.STATED(text="")

PARKED = {"enabled": False, "parked": True}


def move(name, source, destination, **fields):
    return Migrate(server=name, source=source, destination=destination, reason=WHY, **fields)


def copying_takes(seconds, **settings):
    """For an idle server that holds 1 GB."""
    return {"migration_mb_s": 1024 / (seconds - SETUP_S), **settings}


def play(data, steps=(), costs=NO_COSTS, **options):
    """Run `steps` at the first audit, after sample 0. Give the run and what each audit saw."""
    seen = []

    def policy(snapshot):
        plan = Plan()
        for step in () if seen else steps:
            plan.add(step)
        seen.append(snapshot)
        return plan

    load = scenario.from_snapshot(Snapshot.from_dict(data), "")._replace(warm_up=1)
    return replay(load, policy, costs, **options), seen


class Scores(unittest.TestCase):
    def test_doing_nothing(self):
        hosts = [host("a"), host("b"), host("empty"), host("off", **PARKED)]
        servers = [server(f"s{n}", "a", 4) for n in range(3)] + [server("t", "b", 4)]
        summary = play(cloud(hosts, servers))[0].summary
        self.assertAlmostEqual(summary.kwh, (250 + 205 + 175) * (SAMPLES - 1) / 12 / 1000)
        self.assertEqual(summary[1:6], (3, 0.5, 2 / 16, 0, 0))

    def test_a_policy_sees_only_the_past_and_its_gaps(self):
        data = cloud([host("a")], [server("s", "a", cpu=[1, None, 3, 4])])
        run, seen = play(data)
        assert_array_equal(seen[-1].server_use.cpu, [[1, np.nan, 3]])
        assert_array_equal(seen[-1].host_use.cpu, [[1, 2, 3]])
        self.assertEqual(run.end.time, Snapshot.from_dict(data).time)

    def test_an_unmeasured_server_is_as_busy_as_the_rest_unless_it_is_stopped(self):
        blind = [server("t", "b", cpu=[], vcpus=8), server("u", "c", cpu=[], state="stopped")]
        run, _ = play(cloud(list(map(host, "abc")), [server("s", "a"), *blind]))
        assert_allclose(run.cpu_share[:, 0], [0.1, 0.2, 0])

    def test_audits_come_at_their_period(self):
        seen = play(hot_cloud(), audit_s=3600)[1]
        self.assertEqual([one.host_use.cpu.shape[1] for one in seen], [1, 13, 25, 37])

    def test_a_server_takes_its_page_cache_along(self):
        data = cloud([host("a", 1), host("b")], [server("s", "a", resident=[1500])])
        run, _ = play(data, [move("s", "a", "b")])
        assert_allclose(run.end.host_use.memory[:, -1], [8192 - 1500, 1500])

    def test_a_host_keeps_the_use_that_is_not_its_servers(self):
        run, _ = play(cloud([host("a", 3), host("b")], [server("s", "a")]), [move("s", "a", "b")])
        assert_allclose(run.cpu_share[:, 0], [0.2, 0.1])


class Steps(unittest.TestCase):
    def test_migrations_take_time_and_cpu_and_queue_at_their_source(self):
        steps = [move("s0", "a", "b"), move("s1", "a", "b")]
        data = hot_cloud() | {
            "settings": {"migration_mb_s": 2048 * (1 + RESENT * 0.75) / (450 - SETUP_S)}
        }
        run, seen = play(data, steps, Costs(copy_cores=0.5))
        self.assertAlmostEqual(run.summary.copied_gb, 2 * 2 * (1 + RESENT * 0.75))
        assert_array_equal(run.curves.migrations[:4], [0, 1, 1, 2])
        assert_allclose(run.cpu_share[1, :4], [0.15, 0.45, 0.45, 0.7], atol=1e-3)
        # No audit ran meanwhile, and the next is told of both moves.
        self.assertEqual(seen[1].host_use.cpu.shape[1], 5)
        self.assertEqual([one.server for one in seen[1].migrations], ["s0", "s1"])

    def test_only_so_many_run_at_once(self):
        data = cloud(list(map(host, "abcd")), [server("s", "a", 0), server("t", "c", 0)])
        for parallel, finished in (1, [1, 2]), (2, [2, 2]):
            steps = [move("s", "a", "b"), move("t", "c", "d")]
            data["settings"] = copying_takes(200, parallel_migrations=parallel)
            assert_array_equal(play(data, steps, Costs())[0].curves.migrations[:2], finished)

    def test_a_step_is_skipped_after_a_refused_one_but_only_takes_turns_behind_it(self):
        servers = [server("fixed", "a", movable=False), server("s", "a", 0), server("t", "c", 0)]
        data = cloud(list(map(host, "abcd")), servers, settings=copying_takes(200))
        first = move("fixed", "a", "b")
        run, _ = play(data, [first, move("s", "a", "b", after=[0])], Costs())
        self.assertEqual((run.summary.refused_steps, run.summary.migrations), (2, 0))
        steps = [first, move("s", "a", "b", behind=[0]), move("t", "c", "d", behind=[1])]
        run, _ = play(data, steps, Costs())
        assert_array_equal(run.curves.migrations[:2], [1, 2])

    def test_a_resize_caps_the_load_and_a_ratio_is_set(self):
        steps = [
            Resize(server="s", vcpus=2, memory_mb=512, reason=WHY),
            SetRatio(host="a", resource="memory", previous=1, ratio=1.5, reason=WHY),
        ]
        run, _ = play(cloud([host("a")], [server("s", "a", 3)]), steps)
        self.assertEqual((run.end.servers[0].vcpus, run.end.hosts[0].memory_ratio), (2, 1.5))
        assert_array_equal(run.end.server_use.cpu[0, -1], 2)
        assert_array_equal(run.end.host_use.memory[0, -1], 512)
        self.assertAlmostEqual(run.summary.unserved_cpu, 1 / 3)

    def test_a_stopped_server_moves_only_cold(self):
        data = cloud([host("a"), host("b")], [server("s", "a", 0, state="stopped")])
        for cold, where in (False, "a"), (True, "b"):
            self.assertEqual(
                play(data, [move("s", "a", "b", cold=cold)])[0].end.servers[0].host, where
            )

    def test_a_waking_host_draws_power_before_it_serves(self):
        hosts = [host("a"), host("b", **PARKED)]
        data = cloud(hosts, [server("s", "a")], settings={"wake_s": 700})
        steps = [
            Wake(host="b", reason=WHY),
            move("s", "a", "b", after=[0]),
            Park(host="a", after=[1], reason=WHY),
        ]
        run, seen = play(data, steps, Costs(copy_cores=0))
        assert_allclose(run.curves.watts[:3], [357.5, 357.5, 182.5])
        assert_allclose(run.cpu_share[:, :3], [[0.1, 0.1, np.nan], [0, 0, 0.1]])
        self.assertEqual([one.parked for one in seen[1].hosts], [True, False])

    def test_illegal_steps_are_counted_and_skipped(self):
        hosts = [host("a"), host("b"), host("off", **PARKED), host("small", memory_mb=1024)]
        servers = [server("s", "a"), server("rival", "b"), server("pinned", "a", movable=False)]
        groups = [{"policy": "anti-affinity", "members": ["s", "rival"]}]
        steps = [
            *(move("s", "a", destination) for destination in ("b", "off", "small")),
            move("pinned", "a", "b"),
            Park(host="a", reason=WHY),
            Wake(host="b", reason=WHY),
        ]
        run, _ = play(cloud(hosts, servers, groups=groups), steps)
        self.assertEqual((run.summary.refused_steps, run.summary.migrations), (6, 0))

    def test_room_that_an_earlier_step_freed_can_be_used(self):
        hosts = [host(name, memory_mb=2048) for name in "abc"]
        steps = [move("t", "b", "c"), move("s", "a", "b", after=[0])]
        run, _ = play(cloud(hosts, [server("s", "a"), server("t", "b")]), steps)
        self.assertEqual([one.host for one in run.end.servers], ["b", "c"])


class Services(unittest.TestCase):
    def play(self, steps, *others, **fields):
        sizes = {"vcpus": 4, "memory_mb": 2048, "service_rate": 9, "deadline": 1, "task_mb": 1}
        members = [server("old", "a"), server("kept", "a", 2), *others]
        web = {"name": "web", "members": [one["id"] for one in members], "min": 1, "max": 9}
        web |= {"boot_time": 400, "rate": list(range(SAMPLES)), **sizes, **fields}
        return play(cloud([host("a"), host("b")], members, services=[web]), steps)[1]

    def test_members_are_created_and_deleted(self):
        seen = self.play(
            [
                Start(service="web", host="b", reason=WHY),
                Stop(service="web", server="old", reason=WHY),
            ]
        )
        self.assertEqual(
            [[(one.host, one.state) for one in snapshot.servers] for snapshot in seen[1:3]],
            [[("a", "active"), ("b", "building")], [("a", "active"), ("b", "active")]],
        )
        (web,) = seen[2].services
        self.assertEqual(web.members, tuple(one.id for one in seen[2].servers))
        self.assertEqual((web.rate, len(web.stops)), ([0, 1, 2], 1))
        assert_array_equal(seen[2].server_use.cpu[:, -1], [2, np.nan])
        assert_array_equal(seen[2].host_use.cpu[0], [3, 2, 2])

    def test_members_come_from_a_pool_and_go_back_to_it(self):
        steps = [
            Start(service="web", host="b", server="spare", reason=WHY),
            Stop(service="web", server="old", reason=WHY),
        ]
        spare = server("spare", None, state="shelved_offloaded")
        self.assertEqual(
            [(one.host, one.state) for one in self.play(steps, spare, can_create=False)[2].servers],
            [(None, "shelved_offloaded"), ("a", "active"), ("b", "active")],
        )


class ClosedLoop(unittest.TestCase):
    def test_consolidation_is_legal_saves_energy_and_loses_no_load(self):
        for seed, mode in enumerate(("safe", "paper")):
            load = scenario.from_trace(generate(100, 0.15, seed), 16)
            run = replay(load, policies.dsm_policy("consolidate", mode=mode), NO_COSTS)
            self.assertEqual(run.summary.refused_steps, 0)
            self.assertLess(run.summary.kwh, replay(load, policies.nothing).summary.kwh)
            demand = load.demand.cpu[:, load.warm_up :].sum()
            served = np.nansum(run.cpu_share) * scenario.HOST_CPUS
            self.assertAlmostEqual(served / demand + run.summary.unserved_cpu, 1)

    def test_generated_days_follow_a_week_of_history(self):
        load, seen = scenario.generated(20, 0.5), []
        run = replay(load, lambda snapshot: seen.append(snapshot) or Plan(), history_s=7 * 86400)
        self.assertEqual((seen[0].host_use.cpu.shape[1], len(run.hours)), (7 * 288, 144))

    def test_too_few_hosts(self):
        with self.assertRaisesRegex(InvalidInput, "do not fit on 2 hosts"):
            scenario.from_trace(generate(100, 0.1), 2)

    def test_the_papers_findings(self):
        summaries, _ = experiment.averages(experiment.run(range(2)))
        none, upper, lower, dual = summaries.values()
        self.assertLess(max(lower.kwh, dual.kwh), 0.95 * min(none.kwh, upper.kwh))
        self.assertLess(dual.balance_degree, min(none.balance_degree, upper.balance_degree))
