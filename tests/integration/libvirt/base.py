"""The sandbox on libvirt and MariaDB that these tests share. Run them serially, as root.

With DSM_SANDBOX naming one from `dsm sandbox up --libvirt`, they use that instead.
"""

import functools

from dsm_sandbox.processes import wait_for
from dsm_sandbox.settings import AUDIT_INTERVAL_S, Settings
from tests.functional.audits import EAGER, AuditTestCase
from tests.functional.base import lasting_sandbox

SETTINGS = Settings.on_libvirt(mariadb=True)
MB = 2**20


@functools.cache
def shared_sandbox():
    return lasting_sandbox(SETTINGS)


class LibvirtTestCase(AuditTestCase):
    """compute-1 to compute-3 have two CPUs each, and the machine's memory."""

    hosts = SETTINGS.hosts
    # So that a test can have a move given up in half a minute, without a restart.
    watcher_conf = {"dsm": {"migration_progress_interval": 8, "snapshot_directory": "snapshots"}}

    @classmethod
    def get_sandbox(cls):
        return shared_sandbox()

    def setUp(self):
        super().setUp()
        self.libvirt = self.sandbox.libvirt

    def guests(self, *hosts, flavor="small", metadata=None, **load):
        """Boot one on each host, and return when all run with a load as for `set_load`."""
        fields = {"metadata": metadata or {}, "wait": False}
        servers = [self.cloud.boot(f"on-{host}", flavor, host=host, **fields) for host in hosts]
        for server in servers:
            self.cloud.wait(server)
            self.libvirt.set_load(server, **load)
        return servers

    def plan_with(self, steps, strategy, parameters):
        """Audit until the plan has these steps, since new guests have no samples at first."""
        latest = []

        def planned():
            self.sandbox.cpu_shares(AUDIT_INTERVAL_S)
            latest[:] = [self.cloud.audit(strategy, parameters)]
            return set(steps) <= self.steps(latest[0]).keys()

        try:
            wait_for(planned, f"a plan with {steps}")
        except Exception as error:
            self.fail(f"{error} The last: {[self.cloud.actions(plan) for plan in latest]}")
        return latest[0]

    def plan_to_gather(self, *servers):
        """A plan that moves these servers to compute-1, where one more is anchored."""
        self.guests("compute-1", metadata={"optimize": "false"})
        plan = self.plan_with([("migrate", s) for s in servers], "dsm_consolidate", EAGER)
        self.assertEqual(dict.fromkeys(servers, "compute-1"), self.moves(plan))
        return plan

    def assert_runs_on(self, host, server):
        """By Nova, by every hypervisor, and by an answer from the guest, which ends its load."""
        self.assertEqual(host, self.cloud.wait(server)["OS-EXT-SRV-ATTR:host"])
        running = [
            h.name for h in self.hosts if server in self.libvirt.virsh(h.name, "list", "--uuid")
        ]
        self.assertEqual([host], running)
        self.libvirt.set_load(server)

    def memory_shares(self):
        free = "node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes"
        return self.sandbox.prometheus.query(f"1 - {free}", "fqdn")

    def host_memory_mb(self):
        return self.sandbox.prometheus.query("max(node_memory_MemTotal_bytes)")[""] / MB
