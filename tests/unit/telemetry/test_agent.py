"""The agent's two ends, on whichever oslo.messaging is installed. RabbitMQ has its own tests."""

import tempfile
import unittest
from pathlib import Path

from oslo_config import cfg

from dsm.telemetry.agent import Agent, Report, Reporter
from dsm_sandbox.processes import wait_for


class AgentTest(unittest.TestCase):
    def test_a_report_arrives_without_the_global_options(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        settings = Path(folder.name, "nova.conf")
        settings.write_text("[DEFAULT]\ntransport_url = fake:/\n")
        conf = cfg.ConfigOpts()
        conf([], default_config_files=[str(settings)], default_config_dirs=[])
        agent = Agent(conf)
        self.addCleanup(agent.close)
        self.assertEqual({}, agent.readings())

        Reporter(conf).send("compute-1", Report(0.25, 1024, 4096))
        wait_for(agent.readings, "the report")
        self.assertEqual(0.25, agent.readings()["compute-1"].cpu_share)
