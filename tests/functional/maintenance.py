"""What the tests of the maintenance commands share."""

from dsm.openstack.parking import is_drained
from tests.functional.audits import AuditTestCase
from tests.functional.commands import CommandTestCase

AS_ADMIN = ("--os-cloud", "dsm-sandbox")
PARKED = "Parked by DSM at 2026-01-01T00:00:00Z"


class MaintenanceTestCase(CommandTestCase, AuditTestCase):
    def dsm_says(self, *arguments, status=0):
        return self.run_dsm(*arguments, *AS_ADMIN, status=status)

    def drained_hosts(self):
        return {host for host, service in self.cloud.services().items() if is_drained(service)}

    def disable(self, host, reason):
        self.cloud.set_service(host, status="disabled", disabled_reason=reason)

    def put_to_rest(self, paused, stopped):
        self.cloud.act(paused, "pause")
        self.cloud.act(stopped, "os-stop")
        self.cloud.wait(paused, "PAUSED")
        self.cloud.wait(stopped, "SHUTOFF")
