"""What a continuous audit stores, remembers and survives."""

import gc
import json
import logging
import tempfile
from pathlib import Path
from unittest import mock

from oslo_db.exception import DBDeadlock
from watcher import objects
from watcher.applier.rpcapi import ApplierAPI

from dsm.core.errors import DsmError
from dsm.core.model.plan import Note
from dsm.core.reasons import Lasting, Move, Outcome, Rule
from dsm_watcher import status
from dsm_watcher.actions.note import as_input
from tests.unit.clouds import Cloud
from tests.unit.openstack.documents import inventory, node, server
from tests.watcher.engine import EngineTestCase

PARKED = {"status": "disabled", "disabled_reason": "Parked by DSM at 2026-01-01T00:00:00Z"}


def finish(action, state, reason=None):
    message = reason and f"Action failed in execute: {status.of_action(DsmError(reason))}"
    action.state, action.status_message = state, message
    action.save()


class StorageTest(EngineTestCase):
    def indicators(self):
        own = {"action_plan_id": self.plans()[-1].id}
        stored = objects.EfficacyIndicator.list(self.context, filters=own)
        return sorted((one.name, float(one.value)) for one in stored)

    def test_runs_with_nothing_to_do_share_one_plan_and_keep_it_fresh(self):
        self.create_audit()
        self.run_audit()
        before = self.indicators()
        self.load.share = 0.5
        self.run_audit()

        self.assertEqual(["SUCCEEDED"], [plan.state for plan in self.plans()])
        self.assertEqual(len(before), len(self.indicators()))
        self.assertIn(("watts_before", 2 * 175 + 37.5), self.indicators())

    def test_a_waiting_plan_keeps_its_identity_until_it_runs(self):
        self.create_audit()
        self.load.share = 0.95
        self.run_audit()
        (first,) = self.actions("dsm_migrate")
        self.load.share = 0.96
        self.run_audit()

        self.assertEqual(["RECOMMENDED"], [plan.state for plan in self.plans()])
        (again,) = self.actions("dsm_migrate")
        self.assertEqual(first.uuid, again.uuid)
        self.assertEqual(Move.RELIEVES.code, again.input_parameters["code"])
        load = again.input_parameters["details"]["cause"]["details"]["load"]
        self.assertAlmostEqual(0.96, load["details"]["share"], places=2)

        self.load.share = 0.1
        self.run_audit()
        self.assertEqual(["CANCELLED", "SUCCEEDED"], [plan.state for plan in self.plans()])

    def test_a_plan_that_was_triggered_is_not_triggered_again(self):
        self.create_audit()
        self.audit.auto_trigger, self.load.share = True, 0.95
        with mock.patch.object(ApplierAPI, "launch_action_plan") as stopped_applier:
            self.run_audit()
            self.run_audit()
        queued = [call.args[1] for call in stopped_applier.call_args_list]
        self.assertEqual([plan.uuid for plan in self.plans()], queued)
        self.assertEqual(["CANCELLED", "RECOMMENDED"], [plan.state for plan in self.plans()])

    def test_audits_do_not_grow_the_process(self):
        logging.disable()  # A test runner may keep the records.
        self.addCleanup(logging.disable, logging.NOTSET)
        self.create_audit("dsm_consolidate")

        def objects_after(runs):
            for run in range(runs):
                self.load.share = (0.1, 0.1, 0.95, 0.95)[run % 4]
                self.run_audit()
            gc.collect()
            return len(gc.get_objects())

        warm = objects_after(12)
        self.assertLess(objects_after(60) - warm, 60)

    def test_notes_fit_their_column(self):
        stored = as_input(
            [Note(f"server-{n}", Rule.STATED(text="é" * 50)) for n in range(5000)],
            Cloud(a=[]).snapshot(),
        )
        self.assertLess(len(json.dumps(stored)), 65535)
        self.assertIn(f"{5001 - len(stored['notes']):,} more", stored["notes"][-1]["text"])

    def test_messages_fit_their_column(self):
        message = "Action was skipped automatically: " + status.shorten("🔥 name\n" * 100)
        self.assertLessEqual(len(message), 255)
        self.assertTrue(message.isascii())


class SurvivalTest(EngineTestCase):
    def assert_survives(self, fault, cause):
        self.create_audit()
        with fault:
            audit = self.run_audit()
        self.assertEqual(("ONGOING", []), (audit.state, self.plans()))
        self.assertIn(cause, audit.status_message)
        self.assertIsNone(self.run_audit().status_message)
        self.assertEqual(1, len(self.plans()))

    def test_a_bug(self):
        fault = mock.patch.object(self.load, "host_use", side_effect=KeyError("odd"))
        self.assert_survives(fault, "KeyError: 'odd'")

    def test_a_database_error_while_the_plan_is_stored(self):
        fault = mock.patch.object(objects.ActionPlan, "create", side_effect=DBDeadlock())
        self.assert_survives(fault, "DBDeadlock")

    def test_nan_is_refused_when_the_audit_starts(self):
        self.create_audit(upper_threshold=float("nan"))
        audit = self.run_audit()
        self.assertEqual("FAILED", audit.state)
        self.assertIn("upper_threshold", audit.status_message)


class HistoryTest(EngineTestCase):
    def setUp(self):
        super().setUp()
        self.load.share = 0.95

    def next_subject(self, kind):
        self.run_audit()
        (action,) = self.actions(kind)
        return action, action.input_parameters["resource_id"]

    def test_another_server_moves_in_place_of_one_that_could_not(self):
        self.create_audit()
        tried = set()
        cause = Outcome.MOVE_REFUSED(words="Nova says: no")
        refused = Outcome.MOVE_ENDED(standing=Outcome.SERVER_UNHARMED(), cause=cause)
        fixed = Outcome.SERVER_FIXED(why=Lasting.HIDDEN_PCI_PORT())
        for ending in (("FAILED", refused), ("SKIPPED", fixed), ()):
            action, subject = self.next_subject("dsm_migrate")
            self.assertNotIn(subject, tried)
            tried.add(subject)
            if ending:
                finish(action, *ending)

    def test_a_move_that_was_never_tried_counts_against_nothing(self):
        self.create_audit()
        first, _ = self.next_subject("dsm_migrate")
        for reason in (Outcome.OUTAGE(words="Nova is away."), "Nova says: [move_ended] in a name"):
            finish(self.next_subject("dsm_migrate")[0], "FAILED", reason)
            self.run_audit()
            self.assertEqual(
                {first.input_parameters["server"]},
                {move.input_parameters["server"] for move in self.actions("dsm_migrate")},
            )

    def test_another_host_is_woken_in_place_of_one_that_did_not_wake(self):
        nodes = [node("a"), node("b", **PARKED), node("c", **PARKED)]
        self.inventory = inventory(nodes, [server(f"s{n}") for n in range(4)])
        self.create_audit("dsm_consolidate", spare_hosts=0)
        action, first = self.next_subject("dsm_wake")
        (move,) = self.actions("dsm_migrate")
        self.assertEqual([action.uuid], move.parents)
        self.assertEqual([action.uuid], move.input_parameters["relies_on"])

        finish(action, "FAILED")

        self.assertNotEqual(first, self.next_subject("dsm_wake")[1])

    def test_a_host_rests_after_it_is_woken(self):
        awake = self.inventory
        self.inventory = inventory([node("a"), node("b", **PARKED)], awake.documents.values())
        self.create_audit("dsm_consolidate", spare_hosts=0)
        wake, _ = self.next_subject("dsm_wake")
        self.inventory, self.load.share = awake, 0.3
        self.assertEqual("b", self.next_subject("dsm_park")[1])

        finish(wake, "SUCCEEDED")

        self.run_audit()
        self.assertNotIn("b", [a.input_parameters["host"] for a in self.actions("dsm_park")])


class RecordingTest(EngineTestCase):
    def setUp(self):
        super().setUp()
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name, "snapshots")
        self.configure(snapshot_directory=str(self.folder), snapshots_kept=2)
        self.create_audit()

    def test_idle_runs_do_not_push_out_the_snapshots_of_decisions(self):
        for self.load.share in (0.95, 0.95, 0.95, 0.1, 0.1, 0.1):
            self.run_audit()
        files = sorted(self.folder.iterdir())
        self.assertEqual([True, False, False], ["idle" in path.name for path in files])
        self.assertEqual({0o600}, {path.stat().st_mode & 0o777 for path in files})

    def test_a_folder_that_cannot_be_written_does_not_stop_the_audit(self):
        self.folder.touch()
        self.load.share = 0.95
        self.run_audit()
        self.assertEqual(1, len(self.actions("dsm_migrate")))
        (note,) = self.actions("dsm_note")
        self.assertIn("Not recorded", note.input_parameters["notes"][0]["text"])
