"""The whole loop on a real Prometheus."""

import numpy as np

from dsm_sandbox.sandbox import Sandbox
from dsm_sandbox.settings import Settings
from tests.functional.audits import AuditTestCase


def planetlab_like(mean, random):
    """A day of whole percents, five minutes apart: a drifting level, noise and rare spikes."""
    drift = np.convolve(random.normal(0, 0.1, 299), np.ones(12) / 12, "valid")
    spikes = random.exponential(0.2, 288) * (random.random(288) < 0.02)
    return (mean + drift + random.normal(0, 0.03, 288) + spikes).clip(0.01, 0.99).round(2)


class PrometheusAuditTest(AuditTestCase):
    watcher_conf = {}

    @classmethod
    def setUpClass(cls):
        cls.own_sandbox = Sandbox.up(Settings(prometheus=True, sample_interval_s=10))
        cls.addClassCleanup(cls.own_sandbox.down)

    @classmethod
    def get_sandbox(cls):
        return cls.own_sandbox

    def test_a_hot_host_is_relieved_and_an_outage_is_named(self):
        random, hosts = np.random.default_rng(1), {}
        for host, mean in [*[("compute-1", 0.88)] * 4, ("compute-2", 0.12), ("compute-3", 0.12)]:
            server = self.cloud.boot(flavor="large", host=host)
            self.world.set_load(server, cpu=planetlab_like(mean, random), memory=0.4)
            hosts[server] = host
        self.sandbox.publish_history()

        plan = self.cloud.audit("dsm_balance")

        moves = self.moves(plan)
        self.assertEqual({"compute-1"}, {hosts[server] for server in moves})
        self.assertEqual("SUCCEEDED", self.cloud.apply(plan)["state"])
        self.assertEqual(hosts | moves, {server: self.cloud.host_of(server) for server in hosts})
        # Prometheus's newest rates still show the old placement.
        self.assertEqual({}, self.steps(self.cloud.audit("dsm_balance")))

        self.sandbox.stop("prometheus")
        audit = self.cloud.wait_ended("audits", self.cloud.start_audit("dsm_balance"))
        self.assertEqual("FAILED", audit["state"])
        self.assertIn("Prometheus", audit["status_message"])
