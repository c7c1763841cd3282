"""Moves that fail in libvirt, after which Nova puts the server in ERROR."""

from dsm.core.reasons import Outcome
from tests.integration.libvirt.base import LibvirtTestCase

KEYS = "/etc/ssh/authorized_keys"


class FailureTest(LibvirtTestCase):
    def test_a_move_that_does_not_converge_is_aborted(self):
        (server,) = self.guests("compute-2")
        plan = self.plan_to_gather(server)
        self.libvirt.virsh("compute-2", "migrate-setspeed", server, "20")
        self.libvirt.set_load(server, memory=0.2, dirty=True)

        self.cloud.apply(plan)

        self.assert_ended(plan, ("migrate", server), "FAILED", Outcome.MOVE_NOT_CONVERGING)
        self.assert_runs_on("compute-2", server)
        self.assertNotIn("compute-2", self.disabled_hosts())

    def test_a_destination_that_refuses_is_tried_once(self):
        sources = ("compute-2", "compute-3")
        servers = self.guests(*sources)
        plan = self.plan_to_gather(*servers)
        self.libvirt.run("compute-1", "mv", KEYS, f"{KEYS}.off")
        self.addCleanup(self.libvirt.run, "compute-1", "mv", f"{KEYS}.off", KEYS)

        self.cloud.apply(plan)

        spared, tried = sorted(servers, key=self.migration_statuses)
        self.assert_ended(plan, ("migrate", tried), "FAILED", Outcome.MOVE_FAILED)
        self.assert_ended(plan, ("migrate", spared), "SKIPPED", Outcome.DESTINATION_FAILED)
        for host, server in zip(sources, servers, strict=True):
            self.assert_runs_on(host, server)
