"""The cloud changes and fails between an audit and the end of its plan."""

from dsm.core.reasons import Lasting, Outcome, Rule
from dsm_sandbox.processes import wait_for
from dsm_sandbox.world import Fault
from tests.functional.audits import EAGER, AuditTestCase

OTHERS = ("compute-2", "compute-3", "compute-4")


class MidPlanTest(AuditTestCase):
    def test_a_deleted_server_holds_back_only_its_own_host(self):
        sources = dict(zip(self.scatter(*OTHERS), OTHERS, strict=True))
        plan = self.cloud.audit("dsm_consolidate", EAGER)
        self.assertEqual(dict.fromkeys(sources, "compute-1"), self.moves(plan))

        first = self.start_and_hold(plan)
        deleted, last = sources.keys() - {first}
        # All three go to one host, which takes one at a time.
        self.assertEqual([], self.migration_statuses(deleted) + self.migration_statuses(last))
        self.cloud.compute.delete(f"/servers/{deleted}")
        self.finish(plan)

        self.assert_ended(plan, ("migrate", deleted), "SKIPPED")
        self.assert_ended(plan, ("park", sources[deleted]), "SKIPPED", Outcome.RELIANCE_UNMET)
        self.assertEqual({sources[first], sources[last]}, self.disabled_hosts())

    def test_a_failed_move_leaves_its_server_active_and_its_destination_alone(self):
        servers = self.scatter("compute-2", "compute-3")
        plan = self.cloud.audit("dsm_consolidate", EAGER)
        failing = self.start_and_hold(plan)
        (spared,) = set(servers) - {failing}
        self.world.inject(Fault.MIGRATION_FAILS, "compute-1")

        self.assertEqual("FAILED", self.finish(plan)["state"])

        ending = Outcome.MOVE_FAILED, Outcome.SERVER_RESET
        self.assert_ended(plan, ("migrate", failing), "FAILED", *ending)
        self.assert_ended(plan, ("migrate", spared), "SKIPPED", Outcome.DESTINATION_FAILED)
        self.assertEqual({"ACTIVE"}, {server["status"] for server in self.cloud.servers()})
        self.assertEqual({"compute-4"}, self.disabled_hosts())
        self.assertNotIn(
            failing, self.moves(self.cloud.audit("dsm_consolidate", {"spare_hosts": 0}))
        )

    def test_a_server_whose_guest_died_stays_in_error(self):
        server = self.heat("compute-1")
        self.world.inject(Fault.MIGRATION_KILLS)

        plan = self.cloud.apply(self.cloud.audit("dsm_balance"))

        self.assert_ended(plan, ("migrate", server), "FAILED", Outcome.SERVER_IN_ERROR)
        self.assertEqual("ERROR", self.cloud.server(server)["status"])

    def test_a_short_outage_is_waited_out(self):
        server = self.heat("compute-1")
        plan = self.cloud.audit("dsm_balance")
        log = self.sandbox.processes.log("watcher-applier")
        start = log.stat().st_size
        self.world.inject(Fault.TELEMETRY_DOWN)

        self.cloud.apply(plan, wait=False)
        wait_for(lambda: b"telemetry is down" in log.read_bytes()[start:], "the check to meet it")
        self.world.repair(Fault.TELEMETRY_DOWN)
        self.finish(plan)

        self.assert_ended(plan, ("migrate", server), "SUCCEEDED")

    def test_the_destination_goes_down(self):
        servers = self.scatter("compute-2", "compute-3")
        self.cloud.set_service("compute-4", status="disabled")
        plan = self.cloud.audit("dsm_consolidate", EAGER)
        first = self.start_and_hold(plan)
        (second,) = set(servers) - {first}

        self.sandbox.fail_host("compute-1")

        # The plan does not wait for a migration that Nova would show as running for ever.
        self.assertEqual("FAILED", self.cloud.wait_ended("action_plans", plan["uuid"])["state"])
        self.assert_ended(plan, ("migrate", first), "FAILED", Outcome.MOVE_LOST_HOST)
        self.assert_ended(plan, ("migrate", second), "SKIPPED", Rule.DOWN)
        self.assertEqual({"compute-4"}, self.disabled_hosts())
        self.assertEqual("ACTIVE", self.cloud.server(first)["status"])

    def test_the_next_audits_repair_what_a_killed_applier_left(self):
        servers = self.scatter("compute-2", "compute-3")
        plan = self.cloud.audit("dsm_consolidate", EAGER)
        first = self.start_and_hold(plan)

        self.sandbox.restart("watcher-applier")

        self.assertEqual("CANCELLED", self.finish(plan)["state"])
        wait_for(lambda: self.migration_statuses(first) == ["completed"], "Nova to finish alone")
        self.assert_no_server_on_a_disabled_host()
        # The worst moment for a crash: a host is parked just as a server lands on it.
        (second,) = set(servers) - {first}
        mark = "Parked by DSM at 2026-01-01T00:00:00Z"
        self.cloud.set_service(self.cloud.host_of(second), status="disabled", disabled_reason=mark)

        self.assertEqual("SUCCEEDED", self.cloud.apply(self.cloud.audit("dsm_balance"))["state"])
        self.assert_no_server_on_a_disabled_host()
        self.cloud.apply(self.cloud.audit("dsm_consolidate", EAGER))
        self.assertEqual(set(OTHERS), self.disabled_hosts())
        self.assert_no_server_on_a_disabled_host()

    def test_a_refusal_is_given_in_novas_words(self):
        server = self.heat("compute-1")
        plan = self.cloud.audit("dsm_balance")
        # A limit that only Placement knows.
        self.change_inventory(self.moves(plan)[server], "VCPU", max_unit=1)

        self.assertEqual("FAILED", self.cloud.apply(plan)["state"])

        self.assert_ended(plan, ("migrate", server), "FAILED", Outcome.MOVE_UNSCHEDULED)
        self.assertIn("No valid host", self.steps(plan)["migrate", server]["status_message"])
        self.assertEqual("compute-1", self.cloud.host_of(server))
        self.assertEqual({}, self.moves(self.cloud.audit("dsm_balance")))


class StalePlanTest(AuditTestCase):
    def assert_skipped(self, plan, step, cause):
        action = self.steps(plan)[step]
        self.assertEqual("SKIPPED", action["state"])
        self.assertIn(cause, action["status_message"])

    def test_moves_are_checked_again(self):
        locked, crowded = self.heat("compute-1"), self.heat("compute-2")
        plan = self.cloud.audit("dsm_balance")
        self.cloud.act(locked, "lock")
        self.world.set_load(self.moves(plan)[crowded], cpu=0.9, history_s=600)

        self.cloud.apply(plan)

        self.assert_ended(plan, ("migrate", locked), "SKIPPED", Outcome.MOVE_OBJECTED)
        self.assert_ended(plan, ("migrate", crowded), "SKIPPED", Rule.OVERLOADS)
        self.assertEqual([], self.migration_statuses(locked) + self.migration_statuses(crowded))

    def test_hardware_that_no_list_shows_keeps_a_server_in_place(self):
        with_port = self.heat("compute-1")
        port = {"network_id": self.cloud.network_id, "binding:vnic_type": "direct"}
        port = self.cloud.network.post("/ports", json={"port": {**port, "device_id": with_port}})
        self.addCleanup(self.cloud.network.delete, f"/ports/{port.json()['port']['id']}")

        plan = self.cloud.apply(self.cloud.audit("dsm_balance"))

        after = self.cloud.audit("dsm_balance")
        self.assertEqual({}, self.moves(after))
        self.assert_ended(plan, ("migrate", with_port), "SKIPPED", Lasting.HIDDEN_PCI_PORT)
        self.assertIn(str(Lasting.HIDDEN_PCI_PORT()), self.notes(after))

    def test_parks_are_checked_again(self):
        self.scatter()
        plan = self.cloud.audit("dsm_consolidate", EAGER)
        self.cloud.boot("newcomer", host="compute-2")
        self.cloud.set_service("compute-3", status="disabled", disabled_reason="bad fan")

        self.cloud.apply(plan)

        self.assert_ended(plan, ("park", "compute-2"), "SKIPPED", Rule.NOT_EMPTY)
        self.assert_ended(plan, ("park", "compute-3"), "SKIPPED", Rule.DISABLED)
        self.assertEqual({"compute-3", "compute-4"}, self.disabled_hosts())
        self.assertEqual("bad fan", self.cloud.services()["compute-3"]["disabled_reason"])

    def test_the_last_room_for_a_restart_is_not_parked(self):
        self.scatter()
        self.cloud.set_service("compute-4", status="disabled")
        plan = self.cloud.audit("dsm_consolidate", EAGER | {"spare_hosts": 1})
        ((_, parked),) = self.steps(plan)
        (spare,) = {"compute-2", "compute-3"} - {parked}
        huge = self.cloud.flavor("huge", 8, 49152)
        for host in ("compute-1", spare):
            self.cloud.boot("newcomer", huge, host=host)

        self.cloud.apply(plan)

        self.assert_ended(plan, ("park", parked), "SKIPPED", Rule.NEEDED_FOR_RESTART)

    def test_a_host_that_an_operator_took_over_is_not_woken(self):
        server = self.heat("compute-1")
        mark = "Parked by DSM at 2026-01-01T00:00:00Z"
        self.cloud.set_service("compute-2", status="disabled", disabled_reason=mark)
        for host in ("compute-3", "compute-4"):
            self.cloud.set_service(host, status="disabled", disabled_reason="new disks")
        plan = self.cloud.audit("dsm_consolidate")
        self.assertEqual({("wake", "compute-2"), ("migrate", server)}, set(self.steps(plan)))
        self.cloud.set_service("compute-2", status="disabled")

        self.cloud.apply(plan)

        self.assert_skipped(plan, ("wake", "compute-2"), "disabled by someone else")
        self.assert_ended(plan, ("migrate", server), "SKIPPED", Outcome.RELIANCE_UNMET)
        self.assertEqual(set(OTHERS), self.disabled_hosts())
