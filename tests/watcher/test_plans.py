"""What the applier is handed, and what it checks before any step."""

from unittest import mock

from watcher import objects
from watcher.applier.actions.factory import ActionFactory
from watcher.common import exception

from dsm.core.model.plan import Migrate, Plan
from dsm.core.reasons import Held, Move, Outcome
from dsm.openstack.actions import codes
from dsm_watcher import connection
from dsm_watcher.actions import migrate
from dsm_watcher.strategies.base import Strategy
from tests.watcher.engine import EngineTestCase
from tests.watcher.test_audits import finish


class PlanTestCase(EngineTestCase):
    def setUp(self):
        super().setUp()
        self.load.share = 0.95
        self.create_audit()

    def why_skipped(self, action):
        """The codes from the checks that all actions share, with Nova calling every server fine."""
        cloud = mock.Mock()
        cloud.compute.aggregates.return_value = []
        cloud.compute.server.return_value = {"OS-EXT-SRV-ATTR:host": "a", "tenant_id": "p"}
        with (
            mock.patch.object(connection, "cloud", lambda: cloud),
            mock.patch.object(migrate.Migrate, "check"),
        ):
            try:
                ActionFactory().make_action(action).pre_condition()
            except exception.ActionSkipped as skip:
                return codes(f"Skipped: {skip}")
        return []

    def set_state(self, record, state):
        stored = type(record).get_by_uuid(self.context, record.uuid, eager=True)
        stored.state = state
        stored.save()


class EdgesTest(PlanTestCase):
    def test_a_chained_move_needs_a_success_and_one_that_takes_turns_does_not(self):
        plan = Plan()
        for n, edges in enumerate(({}, {"after": [0]}, {"behind": [0]})):
            plan.add(
                Migrate(server=f"s{n}", source="a", destination="b", reason=Move.EMPTY(), **edges)
            )
        with mock.patch.object(Strategy, "decide", return_value=plan):
            self.run_audit()
        first, chained, next_in_turn = sorted(self.actions("dsm_migrate"), key=lambda a: a.id)
        self.assertEqual([[first.uuid]] * 2, [chained.parents, next_in_turn.parents])

        finish(first, "FAILED")
        self.assertEqual([Outcome.RELIANCE_UNMET.code], self.why_skipped(chained))
        self.assertEqual([], self.why_skipped(next_in_turn))
        finish(first, "SUCCEEDED")
        self.assertEqual([], self.why_skipped(chained))


class LimitsTest(PlanTestCase):
    def next_moves(self):
        self.run_audit()
        return self.actions("dsm_migrate")

    def test_audits_share_one_budget_which_is_checked_again_before_a_move(self):
        self.configure(moves_per_hour=1)
        (waiting,) = self.next_moves()
        self.create_audit()
        (other,) = self.next_moves()
        finish(other, "SKIPPED", Outcome.OUTAGE(words="Nova is away."))
        self.assertEqual([], self.why_skipped(waiting))

        finish(self.next_moves()[0], "SUCCEEDED")

        self.assertIn(Held.BUDGET_SPENT.code, self.why_skipped(waiting))
        self.assertEqual([], self.next_moves())

    def test_a_server_belongs_to_the_plan_that_has_begun_on_it(self):
        (first,) = self.next_moves()
        running = self.plans()[-1]
        self.create_audit()
        (second,) = self.next_moves()
        self.set_state(running, "ONGOING")
        self.addCleanup(self.set_state, running, "SUCCEEDED")
        self.assertEqual([], self.why_skipped(first))

        finish(first, "ONGOING")

        self.assertIn(Held.IN_ANOTHER_PLAN.code, self.why_skipped(second))

    def test_an_opt_out_holds_a_plan_that_was_made_before_it(self):
        (move,) = self.next_moves()
        self.configure(opt_out_projects=["p"])
        self.assertIn(Held.PROJECT_OPTED_OUT.code, self.why_skipped(move))

    def test_a_stopped_audit_holds_its_steps(self):
        (move,) = self.next_moves()
        stored = objects.Audit.get_by_uuid(self.context, self.audit.uuid, eager=True)
        for stored.state, stored.auto_trigger, held in (
            ("SUSPENDED", False, True),
            ("CANCELLED", False, False),
            ("CANCELLED", True, True),
        ):
            stored.save()
            self.assertEqual([Held.AUDIT_STOPPED.code] * held, self.why_skipped(move))
        stored.soft_delete()
        self.assertEqual([Held.AUDIT_STOPPED.code], self.why_skipped(move))

    def test_a_wrong_option_is_named_on_the_audit(self):
        self.configure(relief_only_hours=["8-18"])
        self.assertIn("relief_only_hours", self.run_audit().status_message)
