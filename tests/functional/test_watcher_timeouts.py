"""Steps that would never end, and so would block every audit."""

from dsm.core.reasons import Lasting, Outcome
from dsm_sandbox.world import Fault
from tests.functional.test_watcher_power import IronicTestCase


class TimeoutTest(IronicTestCase):
    watcher_conf = {
        "dsm": {"migration_progress_interval": 1, "outage_timeout": 1, "wake_timeout": 1}
    }

    def assert_given_up(self, fault, cause):
        server = self.heat("compute-1")
        self.world.inject(fault)

        plan = self.cloud.apply(self.cloud.audit("dsm_balance"))

        self.assert_ended(plan, ("migrate", server), "FAILED", cause)
        self.assertEqual("compute-1", self.cloud.wait(server)["OS-EXT-SRV-ATTR:host"])
        after = self.cloud.audit("dsm_balance", {"rest_minutes": 0})
        self.assertEqual({}, self.moves(after))
        self.assertIn(str(Lasting.LAST_MOVE_UNFINISHED()), self.notes(after))

    def test_a_move_that_does_not_converge_is_aborted_and_not_tried_again(self):
        self.assert_given_up(Fault.MIGRATION_STALLS, Outcome.MOVE_NOT_CONVERGING)

    def test_a_slow_move_is_aborted_and_not_tried_again(self):
        self.sandbox.configure(watcher_conf={"dsm": {"migration_timeout": 1}})
        self.assert_given_up(Fault.MIGRATION_HANGS, Outcome.MOVE_TIMED_OUT)

    def test_a_long_outage_skips_a_move_and_counts_against_nothing(self):
        server = self.heat("compute-1")
        plan = self.cloud.audit("dsm_balance")
        self.world.inject(Fault.TELEMETRY_DOWN)

        self.cloud.apply(plan)
        self.world.repair(Fault.TELEMETRY_DOWN)

        self.assert_ended(plan, ("migrate", server), "SKIPPED", Outcome.OUTAGE)
        self.assertIn(server, self.moves(self.cloud.audit("dsm_balance")))

    def test_a_host_that_does_not_come_up_stays_parked_and_another_is_woken(self):
        hosts = {"compute-2", "compute-3"}
        self.start_ironic(*hosts).switches["power on"] = lambda _: None
        mark = "Parked by DSM at 2026-01-01T00:00:00Z, powered off"
        for host in hosts:
            self.cloud.set_service(host, status="disabled", disabled_reason=mark)
            self.sandbox.fail_host(host)
        self.cloud.set_service("compute-4", status="disabled")
        server = self.heat("compute-1")

        plan = self.cloud.apply(self.cloud.audit("dsm_consolidate", {"spare_hosts": 0}))

        dead = self.moves(plan)[server]
        ends = {("wake", dead): "FAILED", ("migrate", server): "SKIPPED"}
        self.assertEqual(ends, self.states(plan))
        self.assertIn("not up after 1 s", self.steps(plan)["wake", dead]["status_message"])
        self.assertEqual(mark, self.cloud.services()[dead]["disabled_reason"])
        after = self.cloud.audit("dsm_consolidate", {"spare_hosts": 0})
        self.assertEqual(hosts - {dead}, set(self.moves(after).values()))
