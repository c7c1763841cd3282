import tempfile
import unittest
from pathlib import Path

from dsm.cli import live
from dsm.cli.checks.migration import check_convergence


class ConvergenceCheckTest(unittest.TestCase):
    def test_auto_converge_is_recommended_until_it_is_on(self):
        option = "[libvirt]\nlive_migration_permit_auto_converge"
        for text, status in (
            ("", "warning"),
            (f"{option}=no", "warning"),
            (f"{option}=true", "ok"),
        ):
            with tempfile.TemporaryDirectory() as folder:
                (path := Path(folder, "nova.conf")).write_text(text)
                (finding,) = check_convergence(live.read_config(path))
            self.assertEqual(status, finding.status, text)
