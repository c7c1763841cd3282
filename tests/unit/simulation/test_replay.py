import unittest

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from dsm import Snapshot
from dsm.core.errors import InvalidInput
from dsm.core.model.plan import Migrate, Park, Plan, Wake
from dsm.simulation import experiment, policies, scenario
from dsm.simulation.executor import NO_COSTS, Costs
from dsm.simulation.replay import replay
from dsm.simulation.traces.generator import generate
from tests.unit.simulation.base import SAMPLES, cloud, host, hot_cloud, server

PARKED = {"enabled": False, "parked": True}


def move(name, source, destination, after=()):
    return Migrate(server=name, source=source, destination=destination, after=[*after], reason="")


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

    def test_a_host_keeps_the_use_that_is_not_its_servers(self):
        run, _ = play(cloud([host("a", 3), host("b")], [server("s", "a")]), [move("s", "a", "b")])
        assert_allclose(run.cpu_share[:, 0], [0.2, 0.1])


class Steps(unittest.TestCase):
    def test_migrations_take_time_and_cpu_and_queue_at_their_source(self):
        steps = [move("s0", "a", "b"), move("s1", "a", "b")]
        run, seen = play(hot_cloud(), steps, Costs(copy_s_per_gb=450, copy_cores=0.5))
        assert_array_equal(run.curves.migrations[:4], [0, 1, 1, 2])
        assert_allclose(run.cpu_share[1, :4], [0.15, 0.45, 0.45, 0.7], atol=1e-3)
        # No audit ran meanwhile, and the next is told of both moves.
        self.assertEqual(seen[1].host_use.cpu.shape[1], 5)
        self.assertEqual([one.server for one in seen[1].migrations], ["s0", "s1"])

    def test_only_so_many_run_at_once(self):
        data = cloud(list(map(host, "abcd")), [server("s", "a"), server("t", "c")])
        for parallel, finished in (1, [1, 2]), (2, [2, 2]):
            steps = [move("s", "a", "b"), move("t", "c", "d")]
            run, _ = play(data, steps, Costs(copy_s_per_gb=200, parallel=parallel))
            assert_array_equal(run.curves.migrations[:2], finished)

    def test_a_waking_host_draws_power_before_it_serves(self):
        data = cloud([host("a"), host("b", **PARKED)], [server("s", "a")])
        steps = [
            Wake(host="b", reason=""),
            move("s", "a", "b", after=[0]),
            Park(host="a", after=[1], reason=""),
        ]
        run, seen = play(data, steps, Costs(0, 0, wake_s=700))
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
            Park(host="a", reason=""),
            Wake(host="b", reason=""),
        ]
        run, _ = play(cloud(hosts, servers, groups=groups), steps)
        self.assertEqual((run.summary.refused_steps, run.summary.migrations), (6, 0))

    def test_room_that_an_earlier_step_freed_can_be_used(self):
        hosts = [host(name, memory_mb=2048) for name in "abc"]
        steps = [move("t", "b", "c"), move("s", "a", "b", after=[0])]
        run, _ = play(cloud(hosts, [server("s", "a"), server("t", "b")]), steps)
        self.assertEqual([one.host for one in run.end.servers], ["b", "c"])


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

    def test_too_few_hosts(self):
        with self.assertRaisesRegex(InvalidInput, "do not fit on 2 hosts"):
            scenario.from_trace(generate(100, 0.1), 2)

    def test_the_papers_findings(self):
        summaries, _ = experiment.averages(experiment.run(range(2)))
        none, upper, lower, dual = summaries.values()
        self.assertLess(max(lower.kwh, dual.kwh), 0.95 * min(none.kwh, upper.kwh))
        self.assertLess(dual.balance_degree, min(none.balance_degree, upper.balance_degree))
