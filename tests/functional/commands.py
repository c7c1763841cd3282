"""Run the `dsm` command against the sandbox."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.functional.base import SandboxTestCase


class CommandTestCase(SandboxTestCase):
    def setUp(self):
        super().setUp()
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.watcher_file = self.sandbox.folder / "etc" / "watcher.conf"

    def run_dsm(self, *arguments, status=0):
        """Return what the command prints. It knows no cloud but the sandbox."""
        inherited = {key: text for key, text in os.environ.items() if not key.startswith("OS_")}
        clouds = {"OS_CLIENT_CONFIG_FILE": str(self.sandbox.folder / "clouds.yaml")}
        done = subprocess.run(
            [Path(sys.executable).with_name("dsm"), *map(str, arguments)],
            env=inherited | clouds | {"COLUMNS": "400"},
            cwd=self.folder,
            capture_output=True,
            text=True,
        )
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        self.assertNotIn("Traceback", done.stderr)
        return done.stdout or done.stderr
