import tempfile
import unittest
from pathlib import Path

from oslo_config import cfg

from dsm_sandbox import config

SAMPLE = Path(__file__).parents[3] / "etc" / "nova" / "dsm.conf"


def parse(text):
    sections = {}
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(text)
        file.flush()
        cfg.ConfigParser(file.name, sections).parse()
    return sections


class ConfigTest(unittest.TestCase):
    def test_the_scheduler_is_set_up_as_the_sample_says(self):
        own = parse(config.render(config.DSM_SCHEDULER))["filter_scheduler"]
        del own["enabled_filters"]  # Each cloud has its own.
        self.assertEqual(parse(SAMPLE.read_text())["filter_scheduler"], own)

    def test_later_layers_override_repeat_and_remove(self):
        text = config.render({"a": {"x": 1, "y": 2, "z": 3}}, {"a": {"x": [4, 5], "y": None}})

        self.assertEqual({"a": {"x": ["4", "5"], "z": ["3"]}}, parse(text))
