"""DSM's Tempest scenarios, run on the sandbox by Tempest's own command."""

import re
import subprocess
import sys
import tempfile

from tests.functional.base import SandboxTestCase

SCENARIOS = 8


class ScenariosTest(SandboxTestCase):
    def test_every_scenario_passes_and_leaves_the_cloud_as_it_was(self):
        self.world.set_series("vector(22)", 22)
        self.world.set_series("vector(1)", 1)
        # It would be resized, or moved off its hot host, by an audit that left its scope.
        bystander = self.cloud.boot(
            "bystander", "large", host="compute-3", cpu=0.02, metadata={"dsm:resize": "true"}
        )
        self.world.set_load("compute-3", cpu=0.8)
        before = self.everything()

        with tempfile.TemporaryDirectory() as workspace:
            run = subprocess.run(
                [
                    *(sys.executable, "-m", "tempest.cmd.main", "run", "--serial"),
                    *("--config-file", self.sandbox.folder / "etc" / "tempest.conf"),
                    *("--regex", "^dsm_tempest_plugin"),
                ],
                cwd=workspace,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )

        self.assertEqual(0, run.returncode, run.stdout)
        # A skipped class is no failure to Tempest, so count.
        self.assertEqual([str(SCENARIOS)], re.findall(r"Passed: (\d+)", run.stdout), run.stdout)
        self.assertEqual(before, self.everything())
        self.assertEqual("compute-3", self.cloud.host_of(bystander))

    def everything(self):
        cloud = self.cloud
        listings = [
            (cloud.compute, "/os-aggregates"),
            (cloud.compute, "/flavors?is_public=none"),
            (cloud.placement, "/traits?name=startswith:CUSTOM_"),
            (cloud.image, "/images"),
            (cloud.identity, "/projects"),
            (cloud.watcher, "/audit_templates"),
            (cloud.watcher, "/audits"),
            (cloud.watcher, "/action_plans"),
        ]
        return [
            *(api.get(path).json() for api, path in listings),
            [(server["id"], server["flavor"]) for server in cloud.servers()],
            {host: service["status"] for host, service in cloud.services().items()},
        ]
