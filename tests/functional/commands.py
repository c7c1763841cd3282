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

    def start_dsm(self, *arguments, **options):
        """It knows no cloud but the sandbox."""
        inherited = {key: text for key, text in os.environ.items() if not key.startswith("OS_")}
        own = {
            "OS_CLIENT_CONFIG_FILE": str(self.sandbox.folder / "clouds.yaml"),
            "XDG_CONFIG_HOME": str(self.folder),
            "COLUMNS": "400",
        }
        return subprocess.Popen(
            [Path(sys.executable).with_name("dsm"), *map(str, arguments)],
            env=inherited | own,
            cwd=self.folder,
            text=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
        )

    def run_dsm(self, *arguments, status=0):
        """Return what the command prints. If that fails, `self.complaint` says why."""
        process = self.start_dsm(*arguments)
        printed, self.complaint = process.communicate()
        self.assertEqual(process.returncode, status, printed + self.complaint)
        self.assertNotIn("Traceback", self.complaint)
        return printed or self.complaint
