"""Drains that meet an obstacle."""

from dsm.core.reasons import Outcome
from dsm_sandbox.settings import like_hosts
from dsm_sandbox.world import Fault
from tests.functional.maintenance import PARKED, MaintenanceTestCase
from tests.functional.test_watcher_power import IronicTestCase


class DrainTest(MaintenanceTestCase, IronicTestCase):
    def test_a_dry_run_changes_nothing_and_leaves_no_plan(self):
        server = self.cloud.boot("web", host="compute-1", cpu=0.2)

        self.assertIn("migrate web from", self.dsm_says("drain", "compute-1", "--dry-run"))

        self.assertEqual(("compute-1", set()), (self.cloud.host_of(server), self.disabled_hosts()))
        self.assertEqual([], self.cloud.watcher.get("/action_plans").json()["action_plans"])

    def test_what_can_move_moves_and_the_rest_is_named(self):
        free, locked, broken = (self.cloud.boot(name, host="compute-1", cpu=0.2) for name in "abc")
        self.cloud.act(locked, "lock")
        self.cloud.act(broken, "os-stop")
        self.cloud.wait(broken, "SHUTOFF")
        self.world.inject(Fault.RESIZE_FAILS, broken)
        self.dsm_says("drain", "compute-1", "--dry-run", status=1)

        self.dsm_says("drain", "compute-1", status=1)

        self.assertRegex(self.complaint, rf"{locked}.*locked")
        self.assertRegex(self.complaint, rf"{broken}.*as it was")
        self.assertNotIn(free, self.complaint)
        self.assertNotEqual("compute-1", self.cloud.host_of(free))
        self.assertEqual("SHUTOFF", self.cloud.server(broken)["status"])
        self.assertEqual({"compute-1"}, self.drained_hosts())

    def test_a_host_is_not_empty_while_it_holds_the_old_disk_of_a_move(self):
        server = self.cloud.boot(host="compute-1", cpu=0.2)
        self.cloud.act(server, "migrate", {"host": "compute-2"})
        self.cloud.wait(server, "VERIFY_RESIZE")

        self.dsm_says("drain", "compute-1", status=1)

        self.assertIn(f"migration confirm {server}", self.complaint)

    def test_an_operators_reason_is_kept_and_not_undone(self):
        self.cloud.boot(host="compute-1", cpu=0.2)
        self.disable("compute-1", "ticket 7")

        self.dsm_says("drain", "compute-1")
        self.dsm_says("undrain", "compute-1", status=1)

        self.assert_no_server_on_a_disabled_host()
        self.assertEqual("ticket 7", self.cloud.services()["compute-1"]["disabled_reason"])

    def test_a_pause_holds_a_drain_but_not_a_wake(self):
        self.start_ironic("compute-2")
        self.disable("compute-2", f"{PARKED}, powered off")
        self.sandbox.fail_host("compute-2")
        self.dsm_says("pause", "--reason", "a frozen week")

        self.assertIn("a frozen week", self.dsm_says("drain", "compute-1", status=1))
        self.dsm_says("wake")

        self.assertEqual(set(), self.disabled_hosts())
        self.assertEqual("up", self.cloud.services()["compute-2"]["state"])

    def test_undrain_returns_only_a_drained_host(self):
        self.disable("compute-1", "Drained by DSM at 2026-01-01T00:00:00Z")
        self.disable("compute-2", PARKED)

        self.dsm_says("undrain", "compute-1")
        self.dsm_says("undrain", "compute-2", status=1)

        self.assertEqual({"compute-2"}, self.disabled_hosts())

    def test_bad_input_is_named(self):
        for arguments, cause in {
            ("drain", "compute-9"): "compute-9",
            ("drain", "compute-1", "-p", "colt=false"): "Try cold",
            ("maintain", "--run", "no-such-program"): "no-such-program",
            ("maintain", "--dry-run", "--zone", "mars"): "aggregate or zone",
        }.items():
            self.assertIn(cause, self.dsm_says(*arguments, status=1))


class SchedulerTest(MaintenanceTestCase):
    """Only Nova can tell that the server needs one of the large hosts."""

    hosts = [*like_hosts(4, cpus=32)[:3], *like_hosts(4)[3:]]

    def setUp(self):
        super().setUp()
        flavor = self.cloud.flavor(
            "picky", 2, 2048, extra_specs={"capabilities:vcpus_total": "= 32"}
        )
        self.server = self.cloud.boot("picky", flavor, host="compute-1", cpu=0.2)
        for host in ("compute-2", "compute-3"):
            self.cloud.boot(host=host, cpu=0.2)
        self.parameters = {"hosts": ["compute-1"], "prefer": ["compute-4"]}

    def test_the_next_host_is_tried_for_a_running_or_a_stopped_server(self):
        stopped = self.cloud.boot("stopped", "picky", host="compute-1", cpu=0.2)
        self.cloud.act(stopped, "os-stop")
        self.cloud.wait(stopped, "SHUTOFF")
        plan = self.cloud.audit("dsm_evacuate", self.parameters)
        self.assertEqual({self.server: "compute-4", stopped: "compute-4"}, self.moves(plan))

        self.cloud.apply(plan)

        self.assertEqual({"SUCCEEDED"}, set(self.states(plan).values()))
        self.assert_no_server_on_a_disabled_host()

    def test_no_host_outside_the_scope_is_tried(self):
        scope = [{"compute": [{"host_aggregates": [{"name": "ours"}]}]}]
        self.cloud.aggregate("ours", ["compute-1", "compute-4"])
        template = self.cloud.template("dsm_evacuate", scope=scope)

        plan = self.cloud.audit("dsm_evacuate", self.parameters, audit_template_uuid=template)
        self.cloud.apply(plan)

        self.assert_ended(plan, ("migrate", self.server), "FAILED", Outcome.MOVE_UNSCHEDULED)
        self.assertEqual("compute-1", self.cloud.host_of(self.server))
