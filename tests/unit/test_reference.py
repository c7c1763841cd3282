import runpy
import unittest
from pathlib import Path


class Reference(unittest.TestCase):
    def test_the_page_is_up_to_date(self):
        generator = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "reference.py"))
        self.assertEqual(
            generator["PAGE"].read_text("utf-8").splitlines(),
            generator["page"]().splitlines(),
            "Run `python docs/reference.py`.",
        )
