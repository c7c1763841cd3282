"""Audits that are left running."""

from dsm_sandbox.cloud import ENDED
from dsm_sandbox.processes import wait_for
from dsm_sandbox.world import Fault
from tests.functional.audits import AuditTestCase

IDLE = "Nothing to do."


class ContinuousTest(AuditTestCase):
    def start(self, strategy, parameters=None, **fields):
        self.audit = self.cloud.start_audit(
            strategy, parameters, audit_type="CONTINUOUS", interval="1", **fields
        )

    def shown(self):
        return self.cloud.watcher.get(f"/audits/{self.audit}").json()

    def wait_for_runs(self, count):
        seen = {self.shown()["next_run_time"]}
        wait_for(lambda: seen.add(self.shown()["next_run_time"]) or len(seen) > count, "more runs")

    def settle(self):
        """Wait until a run that began after this call finds nothing to do."""

        def idle():
            self.wait_for_runs(2)
            plans = self.cloud.plans(self.audit)
            newest = max(plans, key=lambda plan: plan["created_at"], default={})
            # Watcher starts even a plan with no steps, so such a one may be ongoing.
            ended = all(p["state"] in ENDED or p["status_message"] == IDLE for p in plans)
            return ended and newest.get("status_message") == IDLE

        wait_for(idle, "the audit to settle")

    def plans_with_steps(self):
        return {plan["uuid"] for plan in self.cloud.plans(self.audit) if self.steps(plan)}

    def test_hosts_are_parked_and_woken_as_the_load_falls_and_rises(self):
        servers = [
            self.cloud.boot(f"server-{n}", "large", host=f"compute-{n}", cpu=0.05)
            for n in range(1, 5)
        ]
        self.start("dsm_consolidate", {"rest_minutes": 0}, auto_trigger=True)
        self.settle()
        at_night = self.disabled_hosts()
        self.assertTrue(at_night)
        self.assert_no_server_on_a_disabled_host()

        # More than the hosts left awake could hold. `boot` raises if one fails.
        flavor = self.cloud.flavor("wide", 8, 40960)
        for n in range(3):
            servers.append(self.cloud.boot(f"wide-{n}", flavor, cpu=0.3))
            self.settle()
        for server in servers:
            self.world.set_load(server, cpu=0.6)
        self.settle()
        by_day = self.disabled_hosts()
        self.assertLess(by_day, at_night)

        for server in servers:
            self.world.set_load(server, cpu=0.05, memory=0.05)
        for server in servers[4:]:
            self.cloud.compute.delete(f"/servers/{server}")
        wait_for(lambda: len(self.cloud.servers()) == 4, "the servers to go")
        self.settle()
        self.assertGreater(len(self.disabled_hosts()), len(by_day))
        self.assert_no_server_on_a_disabled_host()

        acted = self.plans_with_steps()
        self.wait_for_runs(3)
        self.assertEqual(acted, self.plans_with_steps())
        for plan in acted:
            self.assertNotIn("FAILED", self.states({"uuid": plan}).values())

    def test_it_outlives_telemetry_and_stores_nothing_new_while_nothing_changes(self):
        self.start("dsm_balance")
        self.settle()
        self.assertEqual(1, len(self.cloud.plans(self.audit)))

        self.world.inject(Fault.TELEMETRY_DOWN)
        message = wait_for(lambda: self.shown()["status_message"], "the audit to say why")
        self.assertIn("telemetry is down", message)
        one_shot = self.cloud.wait_ended("audits", self.cloud.start_audit("dsm_balance"))
        self.assertEqual("FAILED", one_shot["state"])
        self.assertIn("telemetry is down", one_shot["status_message"])
        server = self.heat("compute-1")
        self.wait_for_runs(2)
        self.assertEqual(("ONGOING", set()), (self.shown()["state"], self.plans_with_steps()))

        self.world.repair(Fault.TELEMETRY_DOWN)
        (waiting,) = wait_for(self.plans_with_steps, "a plan")
        self.wait_for_runs(3)
        self.assertIsNone(self.shown()["status_message"])
        self.assertEqual({waiting}, self.plans_with_steps())
        self.assertEqual([server], list(self.moves({"uuid": waiting})))

    def assert_outlives(self, service):
        server = self.heat("compute-1")
        self.sandbox.stop(service)
        self.start("dsm_balance")
        message = wait_for(lambda: self.shown()["status_message"], "the audit to say why")
        self.assertIn(f"{service.title()} cannot be reached", message)
        self.assertEqual([], self.cloud.plans(self.audit))

        self.sandbox.start(service)
        (waiting,) = wait_for(self.plans_with_steps, "a plan")
        self.assertEqual([server], list(self.moves({"uuid": waiting})))
        self.assertEqual(("ONGOING", None), (self.shown()["state"], self.shown()["status_message"]))

    def test_it_outlives_placement(self):
        self.assert_outlives("placement")

    def test_it_outlives_nova(self):
        self.assert_outlives("nova")
