"""The first paper's two experiments, with the core's RAPD in place of Nova's scheduler."""

import unittest

import numpy as np

import dsm
from dsm.core.model.records import Server
from dsm.core.placement import judge
from tests.unit.sizing.clouds import cloud, host, rightsize, server

HOSTS = ("h1", "h2", "h3")
SIZE = {"cpus": 16, "memory_mb": 32768}
REQUEST = {"vcpus": 4, "memory_mb": 8192}
WORKLOADS = [(0.6, 1000), (1.04, 2000), (1.3, 3000)]  # The cores and MB that are really used.
HOUR = 12


class Experiment:
    def __init__(self):
        self.servers = []

    def boot(self):
        """Whether one more server found a host."""
        cpu, memory = WORKLOADS[len(self.servers) % len(WORKLOADS)]
        new = server(str(len(self.servers)), [cpu] * HOUR, [memory] * HOUR, **REQUEST)
        new["host"] = self.host_for(new)
        self.servers += [new] if new["host"] else []
        return bool(new["host"])

    def fill(self):
        """Boot servers until one is refused, and return how many started."""
        return sum(iter(self.boot, False))

    def reschedule(self):
        for step in rightsize(self.cloud(self.servers), mode="paper").steps:
            resized = self.servers[int(step.server)]
            resized.update(vcpus=step.vcpus, memory_mb=step.memory_mb)
            resized["host"] = self.host_for(resized) or resized["host"]

    def host_for(self, one):
        others = self.cloud([other for other in self.servers if other is not one])
        request = Server(id=one["id"], host=None, vcpus=one["vcpus"], memory_mb=one["memory_mb"])
        best = judge(dsm.Snapshot.from_dict(others), request, mode="paper")[0]
        return best.host if best.accepted else None

    def cloud(self, servers):
        hosts = [
            host(name, [cpu], [memory], **SIZE, cpu_ratio=4, reserved_memory_mb=512)
            for name, (cpu, memory) in zip(HOSTS, use(servers).tolist(), strict=True)
        ]
        return cloud(*servers, hosts=hosts)

    def hosts_used(self):
        return len({one["host"] for one in self.servers})


def use(servers):
    totals = np.zeros((len(HOSTS), 2))
    for one in servers:
        totals[HOSTS.index(one["host"])] += one["cpu"][-1], one["memory"][-1]
    return totals


class PaperTest(unittest.TestCase):
    def test_nine_oversized_servers_end_on_one_host(self):
        experiment = Experiment()
        self.assertTrue(all(experiment.boot() for _ in range(9)))
        self.assertEqual(3, experiment.hosts_used())
        experiment.reschedule()
        self.assertEqual(1, experiment.hosts_used())

    def test_a_full_cloud_is_used_30_points_more(self):
        experiment, shares = Experiment(), []
        while experiment.fill():
            shares.append(use(experiment.servers) / list(SIZE.values()))
            experiment.reschedule()
        by_request, by_use = shares[0], shares[-1]
        self.assertGreaterEqual((by_use - by_request).min(), 0.3)
