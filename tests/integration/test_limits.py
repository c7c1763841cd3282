"""Limits that take many moves or a restart to show."""

from dsm.core.reasons import Held, Outcome, Sizing
from dsm.openstack.cloud import Cloud
from dsm.openstack.pause import end_pause, read_pauses
from dsm_sandbox.processes import wait_for
from dsm_sandbox.world import Fault
from tests.functional.audits import EAGER, AuditTestCase


class LimitsTest(AuditTestCase):
    watcher_conf = {"dsm": {"failures_before_pause": 2, "opt_out_aggregates": "closed"}}

    def test_dsm_pauses_itself_when_moves_keep_failing_and_stays_paused(self):
        compute = Cloud.connect(self.cloud.session).compute
        servers = [self.heat("compute-1"), self.heat("compute-2")]
        self.world.inject(Fault.MIGRATION_FAILS)
        plan = self.cloud.apply(self.cloud.audit("dsm_balance"))

        for server in servers:
            self.assert_ended(plan, ("migrate", server), "FAILED", Outcome.MOVE_FAILED)
        (pause,) = read_pauses(compute)
        self.assertTrue(pause.automatic)
        self.assertIn("compute-1, compute-2", pause.comment)

        self.world.repair(Fault.MIGRATION_FAILS)
        self.sandbox.restart("watcher-decision-engine", "watcher-applier")
        self.assertEqual({}, self.moves(self.cloud.audit("dsm_balance", {"rest_minutes": 0})))
        end_pause(compute)
        self.assertTrue(self.moves(self.cloud.audit("dsm_balance", {"rest_minutes": 0})))

    def test_a_resize_that_nova_sends_into_an_opted_out_aggregate_is_reverted(self):
        opted_in = {"cpu": 0.05, "memory": 0.05, "metadata": {"dsm:resize": "true"}}
        server = self.cloud.boot("idle", "large", host="compute-1", **opted_in)
        plan = self.cloud.audit("dsm_rightsize")
        self.cloud.aggregate("closed", ["compute-2", "compute-3", "compute-4"])
        self.cloud.set_service("compute-1", status="disabled")

        self.cloud.apply(plan)

        self.assert_ended(plan, ("resize", server), "FAILED", Sizing.LANDED_OUT_OF_SCOPE)
        self.assertEqual("compute-1", self.cloud.host_of(server))

    def test_a_tenants_failing_moves_pause_nothing(self):
        self.cloud.project("bystander").boot(host="compute-4", cpu=0.1)
        for host in ("compute-1", "compute-2"):
            self.heat(host)
        self.world.inject(Fault.MIGRATION_FAILS)
        plan = self.cloud.apply(self.cloud.audit("dsm_balance"))

        self.assertEqual(["FAILED"] * 2, list(self.states(plan).values()))
        self.assertEqual([], read_pauses(Cloud.connect(self.cloud.session).compute))

    def test_an_audit_relieves_beside_its_own_plan_which_ends_when_it_is_suspended(self):
        servers = self.scatter("compute-2", "compute-2")
        self.world.inject(Fault.MIGRATION_HANGS, "on-compute-2")
        continuous = {"audit_type": "CONTINUOUS", "interval": "1", "auto_trigger": True}
        parameters = EAGER | {"lower_threshold": 0.2}
        audit = self.cloud.start_audit("dsm_consolidate", parameters, force=True, **continuous)
        running = wait_for(
            lambda: next((s for s in servers if "running" in self.migration_statuses(s)), None),
            "the drain to begin",
        )
        (waiting,) = set(servers) - {running}
        (drain,) = (plan for plan in self.cloud.plans(audit) if self.steps(plan))

        busy = self.heat("compute-1")
        wait_for(lambda: self.cloud.host_of(busy) != "compute-1", "relief")
        self.assertNotEqual("compute-2", self.cloud.host_of(busy))

        suspend = [{"op": "replace", "path": "/state", "value": "SUSPENDED"}]
        self.cloud.watcher.patch(f"/audits/{audit}", json=suspend)
        self.finish(drain)
        self.assert_ended(drain, ("migrate", running), "SUCCEEDED")
        self.assert_ended(drain, ("migrate", waiting), "SKIPPED", Held.AUDIT_STOPPED)
        planned = [server for plan in self.cloud.plans(audit) for server in self.moves(plan)]
        self.assertEqual([1, 1], list(map(planned.count, servers)))
