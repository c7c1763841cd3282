import json

from tests.functional.audits import EAGER, AuditTestCase
from tests.functional.commands import CommandTestCase


class CapacityTest(CommandTestCase, AuditTestCase):
    def test_a_failed_boot_is_explained_and_wakes_one_host(self):
        self.cloud.apply(self.cloud.audit("dsm_consolidate", EAGER))
        self.assertEqual(4, len(self.disabled_hosts()))
        server = self.cloud.boot("unlucky", "large", wait=False)
        self.cloud.wait(server, status="ERROR")

        live = "--config-file", self.watcher_file
        self.run_dsm("snapshot", "cloud.json", "--hours", 1, *live)
        answer = self.run_dsm("explain", "cloud.json", "--server", "unlucky")
        self.assertIn("Nova found no host for unlucky", answer)
        plan = self.cloud.audit("dsm_consolidate", EAGER)
        (wake,) = (step for (kind, _), step in self.steps(plan).items() if kind == "wake")
        self.assertEqual("woken_for_boot", wake["input_parameters"]["code"])

        fits = json.loads(self.run_dsm("capacity", "--flavor", "large", "--json", *live))["fits"]
        self.assertGreater(fits[0]["by_load"], 0)
