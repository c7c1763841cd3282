"""A drain of the servers that real clouds have."""

from dsm_sandbox import cleanup, config
from dsm_sandbox.libvirt.config import CPUS
from dsm_sandbox.processes import wait_for
from tests.functional.maintenance import MaintenanceTestCase
from tests.integration.libvirt.base import LibvirtTestCase

SHARED, DEDICATED = map(str, CPUS)
FILTERS = config.DSM_SCHEDULER["filter_scheduler"]["enabled_filters"]


class DrainTest(MaintenanceTestCase, LibvirtTestCase):
    watcher_conf = LibvirtTestCase.watcher_conf
    # A compute takes this up only when it is restarted, so compute-2 has no CPU to pin.
    nova_conf = {
        "compute": {"cpu_shared_set": SHARED, "cpu_dedicated_set": DEDICATED},
        "filter_scheduler": {"enabled_filters": f"NUMATopologyFilter,{FILTERS}"},
    }

    def setUp(self):
        super().setUp()
        self.addCleanup(self.restart_computes, pinning=0)
        self.addCleanup(self.sandbox.configure, nova_conf={})
        self.addCleanup(cleanup.clear_servers, self.cloud)
        self.restart_computes(pinning=2)

    def restart_computes(self, pinning):
        def has_reported():
            found = self.cloud.placement.get("/resource_providers?resources=PCPU:1").json()
            return len(found["resource_providers"]) == pinning

        self.sandbox.restart("compute-1", "compute-3")
        wait_for(has_reported, f"{pinning} hosts to offer a CPU for pinning")

    def test_paused_stopped_and_pinned_guests_arrive_as_they_were(self):
        flavor = self.cloud.flavor("pinned", 1, 256, 1, {"hw:cpu_policy": "dedicated"})
        (pinned,) = self.guests("compute-1", flavor=flavor)
        paused, stopped = self.guests("compute-1", "compute-1")
        self.put_to_rest(paused, stopped)
        moves = [("migrate", server) for server in (pinned, paused, stopped)]
        self.plan_with(moves, "dsm_evacuate", {"hosts": ["compute-1"]})

        self.dsm_says("drain", "compute-1")

        self.assertEqual("", self.libvirt.virsh("compute-1", "list", "--all", "--uuid"))
        self.assert_runs_on("compute-3", pinned)
        pins = self.libvirt.virsh("compute-3", "vcpupin", pinned)
        self.assertEqual(["0", DEDICATED], pins.splitlines()[-1].split())
        for server, status, state, action in (
            (paused, "PAUSED", "paused", "unpause"),
            (stopped, "SHUTOFF", "shut off", "os-start"),
        ):
            host = self.cloud.host_of(server)
            self.assertEqual(status, self.cloud.server(server)["status"])
            self.assertEqual(state, self.libvirt.virsh(host, "domstate", server))
            self.cloud.act(server, action)
            self.assert_runs_on(host, server)
