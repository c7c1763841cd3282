"""DSM's strategies on running guests, measured by Ceilometer and the node exporter."""

from dsm_sandbox.settings import AUDIT_INTERVAL_S
from tests.integration.libvirt.base import LibvirtTestCase

# What the daemons of a host gain or lose in a move, and what QEMU holds besides its guest.
MEMORY_SLACK_MB = 150


class AuditTest(LibvirtTestCase):
    def assert_memory_as_forecast(self, step):
        measured = self.memory_shares()[step["destination"]]
        slack = MEMORY_SLACK_MB / self.host_memory_mb()
        self.assertAlmostEqual(step["expected_memory"], measured, delta=slack)

    def test_a_hot_host_is_relieved_as_forecast(self):
        self.guests(*["compute-1"] * 3, cpu=0.2, memory=0.4)
        # Between what two and three of them use, on this machine.
        hot = 0.85 * self.sandbox.cpu_shares(3 * AUDIT_INTERVAL_S)["compute-1"]
        limits = {"upper_threshold": hot, "memory_threshold": 0.9}

        plan = self.cloud.apply(self.cloud.audit("dsm_balance", limits))

        self.assertEqual({"SUCCEEDED"}, set(self.states(plan).values()), self.notes(plan))
        measured = self.sandbox.cpu_shares()
        self.assertLess(max(measured.values()), hot)
        steps = [action["input_parameters"] for action in self.steps(plan).values()]
        for destination, step in {step["destination"]: step for step in steps}.items():
            self.assertAlmostEqual(step["expected_cpu"], measured[destination], delta=0.06)
            self.assert_memory_as_forecast(step)
            self.assert_runs_on(destination, step["server"])

    def test_a_guest_full_of_page_cache_counts_whole_and_hosts_park_and_wake(self):
        (server,) = self.guests("compute-2", flavor="large", cache=0.6)
        plan = self.plan_to_gather(server)
        in_guest = self.sandbox.prometheus.query("ceilometer_memory_usage", "resource")[server]
        self.assertLess(in_guest, 200)
        before = self.memory_shares()["compute-1"]

        self.assertEqual("SUCCEEDED", self.cloud.apply(plan)["state"])

        gained = self.memory_shares()["compute-1"] - before
        self.assertGreater(gained * self.host_memory_mb(), 600)
        self.assert_memory_as_forecast(self.steps(plan)["migrate", server]["input_parameters"])
        self.assert_runs_on("compute-1", server)
        self.assertEqual({"compute-2", "compute-3"}, self.disabled_hosts())

        waking = self.cloud.apply(self.cloud.audit("dsm_consolidate", {"spare_hosts": 1}))

        ((_, woken),) = self.steps(waking, "wake")
        self.assertEqual({"compute-2", "compute-3"} - {woken}, self.disabled_hosts())
        self.assert_runs_on(woken, *self.guests(woken))

    def test_an_idle_guest_is_shrunk(self):
        (server,) = self.guests("compute-1", flavor="medium", metadata={"dsm:resize": "true"})
        parameters = {"history_hours": 4 * AUDIT_INTERVAL_S / 3600, "spare_memory_mb": 32}

        plan = self.cloud.apply(self.plan_with([("resize", server)], "dsm_rightsize", parameters))

        self.assert_ended(plan, ("resize", server), "SUCCEEDED")
        host = self.cloud.host_of(server)
        self.assertEqual("1", self.libvirt.virsh(host, "vcpucount", server, "--live", "--active"))
        self.assertRegex(self.libvirt.virsh(host, "dominfo", server), r"Max memory: +262144 KiB")
        self.assert_runs_on(host, server)
