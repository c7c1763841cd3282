"""What the running sandbox offers: its clients, its privacy, and the simulated hypervisors."""

import json
import os
import subprocess
import sys
import time

import numpy as np
from click.testing import CliRunner

from dsm.cli.main import main
from dsm_sandbox.processes import LOOPBACK, SandboxError, wait_for
from dsm_sandbox.world import Fault
from tests.functional.base import SandboxTestCase

LIVE = {"block_migration": "auto"}


class SandboxTest(SandboxTestCase):
    def openstack(self, *arguments):
        inherited = {name: text for name, text in os.environ.items() if not name.startswith("OS_")}
        run = subprocess.run(
            [sys.executable, "-m", "openstackclient.shell", *arguments, "--format=json"],
            env={**inherited, **self.sandbox.environment},
            capture_output=True,
            text=True,
        )
        self.assertEqual(0, run.returncode, run.stderr)
        return json.loads(run.stdout)

    def cores(self, host, seconds_ago=0):
        return self.world.usage(np.array([time.time() - seconds_ago])).hosts[host][0, 0]

    def test_the_openstack_command_creates_a_server_and_an_audit(self):
        server = self.openstack(
            *("server", "create", "--flavor=large", "--image=sandbox", "--network=sandbox"),
            *("--property=sandbox_cpu=0.5", "web"),
        )
        audit = self.openstack("optimize", "audit", "create", "--goal=dsm_balance")

        self.cloud.wait(server["id"])
        self.assertEqual(2, self.cores(self.cloud.host_of(server["id"])))
        self.assertEqual("SUCCEEDED", self.cloud.wait_ended("audits", audit["UUID"])["state"])

    def test_only_its_owner_can_read_it_and_only_loopback_can_reach_it(self):
        self.assertEqual(0o700, self.sandbox.folder.stat().st_mode & 0o777)
        processes = self.sandbox.processes
        addresses = {
            socket.laddr.ip
            for process in filter(None, map(processes.find, processes.names()))
            for socket in process.net_connections()
            if socket.status == "LISTEN"
        }
        self.assertEqual({LOOPBACK}, addresses)

    def test_load_moves_with_its_server_and_the_past_stays_where_it_was(self):
        server = self.cloud.boot("web", "large", host="compute-1")
        load = ["sandbox", "load", f"--folder={self.sandbox.folder}", "web", "--cpu=0.75"]
        self.assertEqual(0, CliRunner().invoke(main, load).exit_code)

        self.world.inject(Fault.MIGRATION_FAILS, "web")
        self.cloud.act(server, "os-migrateLive", {"host": "compute-2", **LIVE})
        self.cloud.wait(server, "ERROR")
        self.assertEqual([3, 0], [self.cores("compute-1"), self.cores("compute-2")])

        other = self.cloud.boot("db", host="compute-3", cpu=1)
        self.cloud.act(other, "os-migrateLive", {"host": "compute-4", **LIVE})
        self.cloud.wait(other)
        self.assertEqual([0, 2], [self.cores("compute-3"), self.cores("compute-4")])
        self.assertEqual([2, 0], [self.cores("compute-3", 3600), self.cores("compute-4", 3600)])

    def test_a_bad_load_in_metadata_fails_the_build_and_says_why(self):
        with self.assertRaisesRegex(SandboxError, "bad load in its metadata.*from 0 to 1"):
            self.cloud.boot(metadata={"sandbox_cpu": "95"})

    def test_a_reset_ends_a_continuous_audit_and_a_held_migration(self):
        for _ in range(2):
            self.cloud.boot(host="compute-1", cpu=1)
        self.world.set_load("compute-1", cpu=0.65)
        self.world.inject(Fault.MIGRATION_HANGS)
        self.cloud.start_audit(
            "dsm_balance", audit_type="CONTINUOUS", interval="2", auto_trigger=True
        )
        wait_for(lambda: any(s["status"] == "MIGRATING" for s in self.cloud.servers()), "a move")

        self.sandbox.reset()

        self.assertEqual([], self.cloud.servers())
        self.assertEqual([], self.cloud.watcher.get("/audits").json()["audits"])
        self.assertEqual(0, self.cores("compute-1"))

    def test_a_mistyped_restart_stops_nothing(self):
        with self.assertRaisesRegex(SandboxError, "glanse is not one of the services"):
            self.sandbox.restart("placement", "glanse")

        self.assertTrue(self.sandbox.processes.find("placement"))

    def test_a_second_sandbox_in_its_folder_is_refused(self):
        result = CliRunner().invoke(main, ["sandbox", "up", f"--folder={self.sandbox.folder}"])

        self.assertEqual(1, result.exit_code)
        self.assertIn("A sandbox is running", result.output)
        self.assertEqual(4, len(self.cloud.services()))
