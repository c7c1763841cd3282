import random
import unittest

import numpy as np

import dsm
from dsm.core import placement
from dsm.core.errors import InvalidInput
from dsm.core.model.records import Server
from dsm.core.placement import formulas, peaks
from dsm.core.reasons import Placing, Rule
from dsm.core.strategies import STRATEGIES

NEW = Server(id="new", host=None, vcpus=2, memory_mb=100)


def host(name, cpu=0.0, memory=0.0, **fields):
    use = {"cpu": [None if cpu is None else cpu * 10], "memory": [memory * 1000]}
    return {"name": name, "cpus": 10, "memory_mb": 1000, "cpu_ratio": 4, **use, **fields}


def snapshot(*hosts, servers=(), **fields):
    outline = {"version": 1, "time": "2026-01-01T00:00:00Z", "interval": 300}
    return dsm.Snapshot.from_dict(
        {**outline, "hosts": list(hosts), "servers": list(servers), **fields}
    )


def server(name, on, vcpus, **fields):
    return {"id": name, "host": on, "vcpus": vcpus, "memory_mb": 10, **fields}


def choose(cloud, new, **parameters):
    verdicts = placement.judge(cloud, new, **parameters)
    return next((verdict.host for verdict in verdicts if verdict.accepted), None)


class Formulas(unittest.TestCase):
    def test_the_coefficient_halves_above_50_70_and_80_percent(self):
        table = {0: 0, 0.5: 0.5, 0.6: 0.3, 0.7: 0.35, 0.8: 0.2, 0.88: 0.11, 1: 0.125}
        merit = formulas.packing_merit(np.array(list(table)))
        np.testing.assert_allclose(merit / 2, list(table.values()))

    def test_a_peak_halves_in_three_hours_and_a_short_spike_counts_little(self):
        np.testing.assert_allclose(peaks.of_series(np.array([[0.9] + [0.1] * 36]), 300), 0.5)
        self.assertLess(peaks.of_series(np.array([[0.1, 1, np.nan, 0.1]]), 10), 0.15)


class Judge(unittest.TestCase):
    def test_a_full_resource_passes_the_papers_blend_but_not_its_own_limit(self):
        cloud = snapshot(host("hot", 1, 0.1), host("idle"))
        paper, _ = placement.judge(cloud, NEW, mode="paper")
        self.assertEqual(("hot", "fits"), (paper.host, paper.text))
        self.assertAlmostEqual(0.55, paper.load)
        _, safe = placement.judge(cloud, NEW)
        self.assertFalse(safe.accepted)
        self.assertEqual(Placing.PAST_CPU_LIMIT(share=1.1, limit=0.8), safe.reasons[0])

    def test_packing_and_spreading(self):
        cloud = snapshot(host("idle"), host("busy", 0.4, 0.4))
        self.assertEqual("busy", choose(cloud, NEW))
        self.assertEqual("idle", choose(cloud, NEW, policy="spread"))

    def test_packing_opens_an_empty_host_before_it_adds_to_a_volatile_one(self):
        for peak, chosen in (0.6, "busy"), (0.95, "idle"):
            busy = host("busy", memory=0.4) | {"cpu": [10 * peak, 3]}
            cloud = snapshot(host("idle"), busy, servers=[server("a", "busy", 12)])
            self.assertEqual(chosen, choose(cloud, NEW))

    def test_spreading_expects_idle_servers_to_wake(self):
        servers = [server("many", "dormant", 30), server("few", "working", 4)]
        cloud = snapshot(host("dormant", 0.1), host("working", 0.2), servers=servers)
        self.assertEqual("working", choose(cloud, NEW, policy="spread"))
        self.assertEqual("dormant", choose(cloud, NEW, policy="spread", mode="paper"))

    def test_the_last_resort_is_a_host_that_nova_allows(self):
        cloud = snapshot(host("off", enabled=False), host("hot", 0.9), host("hotter", 1))
        best, *others = placement.judge(cloud, NEW)
        self.assertEqual(("hot", True), (best.host, best.accepted))
        self.assertEqual([False, False], [verdict.accepted for verdict in others])
        self.assertEqual([Rule.DISABLED()], others[-1].reasons)
        self.assertIsNone(choose(cloud, NEW, strict=True))

    def test_a_pinned_server_does_not_mind_busy_cpus(self):
        cloud = snapshot(host("a", 1, 0.1, resources={"PCPU": 4}))
        pinned = Server(id="new", host=None, vcpus=2, memory_mb=9, resources={"VCPU": 0, "PCPU": 2})
        self.assertEqual("a", choose(cloud, pinned, strict=True))

    def test_a_lack_of_memory_has_no_last_resort(self):
        self.assertIsNone(choose(snapshot(host("full", 0, 0.99)), NEW))

    def test_a_host_without_a_sample_goes_by_its_allocations(self):
        cloud = snapshot(host("blind", None), host("idle"), servers=[server("a", "blind", 30)])
        self.assertRegex(placement.judge(cloud, NEW)[1].text, "^refused.*by its allocations")

    def test_a_server_without_a_sample_counts_at_typical_use(self):
        servers = [server("old", "b", 1, cpu=[0.5]), server("just", "a", 20)]
        cloud = snapshot(host("a", 0.1, 0.4), host("b", 0.05), servers=servers)
        self.assertEqual("b", choose(cloud, NEW))
        self.assertEqual("a", choose(cloud, NEW, mode="paper"))

    def test_a_soft_group_outweighs_the_score(self):
        group = {"policy": "soft-affinity", "members": ["a", "new"]}
        hosts = host("idle"), host("busy", 0.4)
        cloud = snapshot(*hosts, servers=[server("a", "idle", 1)], groups=[group])
        self.assertEqual("idle", choose(cloud, NEW))

    def test_a_cloud_without_hosts(self):
        self.assertIsNone(choose(snapshot(), NEW))

    def test_packing_stops_where_the_audits_begin_to_relieve(self):
        threshold = STRATEGIES["balance"].parameters().upper_threshold
        for cpu in np.arange(0.5, 1, 0.01).tolist():
            best, _ = placement.judge(snapshot(host("busy", cpu, 0.3), host("idle")), NEW)
            self.assertLessEqual(best.cpu_share, threshold + 1e-6)

    def test_bad_parameters_are_refused(self):
        for bad in {"cpu_limit": 80}, {"policy": "tight"}, {"cpu_weight": 0, "memory_weight": 0}:
            with self.subTest(bad), self.assertRaisesRegex(InvalidInput, next(iter(bad))):
                placement.judge(snapshot(host("a")), NEW, **bad)

    def test_a_host_past_a_limit_is_chosen_only_when_all_are(self):
        chance = random.Random(3)
        for _ in range(200):
            hosts = [host(str(n), chance.random(), chance.random() * 0.9) for n in range(3)]
            verdicts = placement.judge(
                snapshot(*hosts), NEW, policy=chance.choice(["pack", "spread"])
            )
            self.assertTrue(verdicts[0].accepted)
            self.assertEqual(all(v.reasons for v in verdicts), bool(verdicts[0].reasons))
            self.assertTrue(all(0 <= v.score <= 1 for v in verdicts))
