"""Nova is asked for a move, and a proxy in between answers with an error."""

from unittest import mock

from dsm.core.errors import DsmError, Unavailable
from dsm.core.reasons import Outcome
from dsm.openstack.compute import Compute
from dsm_sandbox.world import Fault
from dsm_watcher.actions import migration
from dsm_watcher.actions.cold_migration import ColdMigration
from dsm_watcher.actions.live_migration import LiveMigration
from tests.functional.base import SandboxTestCase


class BehindAProxy(Compute):
    delivers = True

    def act(self, server_id, action, arguments=None):
        if action not in ("os-migrateLive", "migrate"):
            return super().act(server_id, action, arguments)
        if self.delivers:
            self.lost_request = super().act(server_id, action, arguments)
        raise Unavailable("Nova answered 504.")


class LostAnswerTest(SandboxTestCase):
    def setUp(self):
        super().setUp()
        self.nova = BehindAProxy(self.cloud.session)
        self.server = self.cloud.boot(host="compute-1")

    def move(self, kind):
        kind(self.nova, self.server, "compute-1", "compute-2").run()

    def assert_server(self, host, status):
        shown = self.cloud.host_of(self.server), self.cloud.server(self.server)["status"]
        self.assertEqual((host, status), shown)

    def test_a_live_move_is_followed(self):
        self.move(LiveMigration)
        self.assert_server("compute-2", "ACTIVE")

    def test_a_cold_move_is_confirmed(self):
        self.cloud.act(self.server, "os-stop")
        self.cloud.wait(self.server, "SHUTOFF")
        self.move(ColdMigration)
        self.assert_server("compute-2", "SHUTOFF")

    def test_a_failure_names_its_request_and_leaves_the_server_active(self):
        self.world.inject(Fault.MIGRATION_FAILS, "compute-2")
        with self.assertRaises(DsmError) as caught:
            self.move(LiveMigration)
        cause = caught.exception.args[0].details["cause"]
        self.assertEqual(Outcome.MOVE_FAILED.code, cause.code)
        self.assertEqual(self.nova.lost_request, cause.details["request"])
        self.assert_server("compute-1", "ACTIVE")

    def test_a_request_that_never_arrived_is_an_outage(self):
        self.nova.delivers = False
        with mock.patch.object(migration, "START_TIMEOUT_S", 0):
            self.assertRaises(Unavailable, self.move, LiveMigration)
        self.assert_server("compute-1", "ACTIVE")
