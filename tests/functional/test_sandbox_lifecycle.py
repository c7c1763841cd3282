"""However a sandbox ends, it leaves no process and no file. These tests start their own."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import psutil

from dsm_sandbox.processes import SandboxError, wait_for
from dsm_sandbox.sandbox import Sandbox
from dsm_sandbox.settings import Settings

DSM = [sys.executable, "-c", "from dsm.cli.main import main; main()"]


class LifecycleTestCase(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.scratch = Path(scratch.name).resolve()
        self.folder = self.scratch / "my sandbox"

    def dsm(self, *arguments):
        process = subprocess.Popen(
            [*DSM, *arguments],
            env={**os.environ, "TMPDIR": str(self.scratch), "DSM_SANDBOX": str(self.folder)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            # A shell starts background jobs with Ctrl-C ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def succeed(self, *arguments):
        process = self.dsm(*arguments)
        output, errors = process.communicate()
        self.assertEqual(0, process.returncode, errors)
        return output

    def survivors(self):
        """Every process of a sandbox works in its folder."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.cwd().startswith(str(self.scratch)):
                    found.append(process.cmdline())
        return found

    def assert_nothing_is_left(self):
        self.assertEqual([], self.survivors())
        self.assertEqual([], list(self.scratch.iterdir()))


class LifecycleTest(LifecycleTestCase):
    def start_and_signal(self, number):
        process = self.dsm("sandbox", "up")
        wait_for(lambda: len(self.survivors()) > 3, "services to be launched")
        process.send_signal(number)
        # The output ends when the guard, which shares it, has finished too.
        process.communicate()
        self.assertNotEqual(0, process.returncode)

    def test_ctrl_c_while_it_starts(self):
        self.start_and_signal(signal.SIGINT)
        self.assert_nothing_is_left()

    def test_a_kill_while_it_starts(self):
        self.start_and_signal(signal.SIGKILL)
        self.assert_nothing_is_left()

    def test_a_failed_start_names_the_service_and_shows_its_log(self):
        settings = Settings(watcher=False, nova_conf={"api_database": {"connection": "nosuch://"}})

        with self.assertRaisesRegex(SandboxError, r"(?s)^nova stopped\. Its log ends:.*nosuch"):
            Sandbox.up(settings, self.folder)

        self.assert_nothing_is_left()

    def test_a_folder_that_holds_other_files_is_left_alone(self):
        self.folder.mkdir()
        (self.folder / "thesis.txt").write_text("mine")

        for command, cause in (("up", "holds other files"), ("down", "holds no sandbox")):
            process = self.dsm("sandbox", command)
            self.assertIn(cause, process.communicate()[1])
            self.assertEqual(1, process.returncode)

        self.assertEqual(["thesis.txt"], [path.name for path in self.folder.iterdir()])

    def test_a_folder_that_the_settings_cannot_name_is_refused(self):
        with self.assertRaisesRegex(SandboxError, "cannot name"):
            Sandbox.up(folder=self.scratch / "100%")

        self.assert_nothing_is_left()

    def test_up_outlives_its_command_until_down(self):
        environment = json.loads(self.succeed("sandbox", "up", "--hosts=2", "--json"))
        try:
            self.assertTrue(Path(environment["OS_CLIENT_CONFIG_FILE"]).exists())
            cloud = Sandbox(environment["DSM_SANDBOX"]).cloud
            self.assertIn(cloud.host_of(cloud.boot()), ("compute-1", "compute-2"))
        finally:
            self.succeed("sandbox", "down")

        self.assert_nothing_is_left()

    def test_the_demo(self):
        result = json.loads(self.succeed("demo", "--json"))

        self.assertEqual(0.95, result["before"]["compute-1"]["cpu"])
        self.assertEqual(3, len(result["placed"]))
        self.assertNotIn("compute-1", result["placed"].values())
        self.assertEqual({"compute-1"}, {move["source"] for move in result["moves"]})
        self.assertEqual(4 - len(result["moves"]), result["after"]["compute-1"]["servers"])
        self.assertLess(max(host["cpu"] for host in result["after"].values()), 0.8)
        self.assert_nothing_is_left()
