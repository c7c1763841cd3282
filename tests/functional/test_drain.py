"""`dsm drain`, `dsm undrain` and `dsm wake`. tests/integration has their failures."""

from tests.functional.maintenance import PARKED, MaintenanceTestCase


class DrainTest(MaintenanceTestCase):
    def test_a_host_is_emptied_of_every_kind_of_server_until_it_is_undrained(self):
        boots = [self.cloud.boot(name, host="compute-1", cpu=0.2, wait=False) for name in "abc"]
        active, paused, stopped = (self.cloud.wait(server)["id"] for server in boots)
        self.put_to_rest(paused, stopped)
        self.disable("compute-4", PARKED)

        self.assertIn("migrate c from compute-1", self.dsm_says("drain", "compute-1"))

        for server, status in {active: "ACTIVE", paused: "PAUSED", stopped: "SHUTOFF"}.items():
            self.assertEqual(status, self.cloud.server(server)["status"])
        self.assert_no_server_on_a_disabled_host()
        self.assertEqual(["confirmed"], self.migration_statuses(stopped))
        self.dsm_says("wake")
        self.assertEqual({"compute-1"}, self.disabled_hosts())
        self.dsm_says("undrain", "compute-1")
        self.assertEqual(set(), self.disabled_hosts())
