"""`dsm simulate` adds Watcher's strategies where they are quick."""

import json
from unittest import mock

from watcher.decision_engine.strategy.strategies import vm_workload_consolidation

from tests.unit.simulation.base import Command, hot_cloud


class DefaultPolicies(Command):
    def compared(self, *arguments):
        result = self.invoke("simulate", *arguments, "--json")
        self.assertEqual(result.exit_code, 0, result.output)
        return list(json.loads(result.stdout)["policies"])[1:], result.stderr

    def test_a_small_cloud_gets_them_unless_policies_are_named(self):
        path = self.saved(hot_cloud())
        names, _ = self.compared(path, "--strategy=balance")
        self.assertEqual(names, ["safe", "workload_balance", "workload_stabilization"])
        self.assertEqual(self.compared(path, "--policy=safe")[0], ["safe"])

    def test_a_large_one_is_told_how_to_get_them(self):
        with mock.patch("dsm.cli.simulate.QUICK_FOR_WATCHER", 100):
            names, remarks = self.compared(self.saved(hot_cloud()), "--strategy=balance")
        self.assertEqual(names, ["safe"])
        self.assertIn("Add --watcher", remarks)

    def test_their_failure_ends_the_command_only_if_they_were_asked_for(self):
        path = self.saved(hot_cloud())
        strategy = vm_workload_consolidation.VMWorkloadConsolidation
        with mock.patch.object(strategy, "do_execute", side_effect=TypeError):
            names, remarks = self.compared(path)
            self.assertEqual(self.invoke("simulate", path, "--watcher").exit_code, 1)
        self.assertEqual(names, ["safe"])
        self.assertIn("vm_workload_consolidation failed on this cloud", remarks)
