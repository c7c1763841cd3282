"""The real dsm-agent on this machine, a real RabbitMQ, and the scheduler's end of it."""

import json
import os
import signal
import subprocess
import sysconfig
import tempfile
import time
import unittest
from pathlib import Path

import oslo_messaging
import psutil
from oslo_config import cfg

from dsm.core.errors import Unavailable
from dsm.telemetry import agent
from dsm_sandbox.processes import program, wait_for
from dsm_sandbox.rabbitmq import DEBIAN_SCRIPTS, RabbitMQ

AGENT = Path(sysconfig.get_path("scripts"), "dsm-agent")
USE = {"cpu_share": 0.5, "memory_used_mb": 1, "memory_total_mb": 2}


class Reports(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.broker = RabbitMQ(Path(folder.name)).__enter__()
        cls.addClassCleanup(cls.broker.__exit__)
        cls.file = Path(folder.name, "nova.conf")
        cls.file.write_text(
            f"[DEFAULT]\nhost = node\ntransport_url = {cls.broker.url}\n[dsm_agent]\ninterval = 1\n"
        )
        cls.conf = cfg.ConfigOpts()
        cls.conf([], default_config_files=[str(cls.file)])

    def subscribe(self):
        source = agent.Agent(self.conf)
        self.addCleanup(source.close)
        wait_for(lambda: self.read(source) is not None, "the subscription")
        return source

    def read(self, source):
        try:
            return source.readings()
        except Unavailable:
            return None

    def await_report(self, source):
        since = time.monotonic()

        def fresh():
            reading = (self.read(source) or {}).get("node")
            return reading if reading and reading.age_s < time.monotonic() - since else None

        return wait_for(fresh, "a report")

    def test_every_scheduler_hears_the_agent_whatever_the_broker_goes_through(self):
        processes, sources = self.broker.processes, [self.subscribe(), self.subscribe()]
        processes.start("agent", [str(AGENT), f"--config-file={self.file}"])
        self.addCleanup(processes.stop, "agent")
        for source in sources:
            reading = self.await_report(source)
            self.assertEqual(psutil.virtual_memory().total / 2**20, reading.memory_total_mb)

        with self.subTest("a broker that hangs holds up no reader"):
            processes.send("rabbitmq", signal.SIGSTOP)
            self.assertIn("node", sources[0].readings())
            sources.append(late := agent.Agent(self.conf))
            self.addCleanup(late.close)
            with self.assertRaisesRegex(Unavailable, "has not answered"):
                late.readings()

        self.broker.stop()
        wait_for(lambda: "Cannot report" in processes.log("agent").read_text(), "the warning")
        self.broker.start()
        for source in sources:
            self.await_report(source)

        processes.send("agent", signal.SIGTERM)
        wait_for(lambda: not processes.find("agent"), "the agent to stop")

    def test_malformed_reports_are_ignored(self):
        source = self.subscribe()
        url = oslo_messaging.TransportURL.parse(self.conf)
        transport = oslo_messaging.get_rpc_transport(cfg.CONF, url)
        self.addCleanup(transport.cleanup)
        target = oslo_messaging.Target(exchange=agent.EXCHANGE, topic=agent.TOPIC, fanout=True)
        client = oslo_messaging.get_rpc_client(transport, target)
        wrong = [{"cpu_share": v} for v in (-1, 50, "high", None, float("nan"))]
        wrong.append({"memory_total_mb": 0})
        reports = [{}, {"host": ["a"], "use": USE}, {"host": "a" * 999, "use": USE}, {"host": "a"}]
        reports += [{"host": "a", "use": {**USE, **mistake}} for mistake in wrong]
        with self.assertLogs("dsm.telemetry.agent", "WARNING") as logged:
            for report in reports:
                client.cast({}, "report", **report)
            client.cast({}, "no_such_method")
            client.cast({}, "report", host="newer", use={**USE, "gpu_share": 1}, sent_at=0)
            self.assertEqual(["newer"], list(wait_for(source.readings, "the sound report")))
        self.assertEqual(1, len(logged.output))

    def test_reports_go_only_to_queues_that_expire_a_minute_after_their_scheduler(self):
        source = self.subscribe()
        agent.Reporter(self.conf).send("node", agent.Report(**USE))
        wait_for(source.readings, "the report")
        command = [program("rabbitmqctl", "rabbitmq-server", DEBIAN_SCRIPTS), "-n", "dsm@localhost"]
        command += ["list_queues", "--formatter=json", "name", "arguments", "messages_ready"]
        own_broker = {
            "HOME": str(self.file.parent / "rabbitmq"),
            "ERL_EPMD_PORT": str(self.broker.processes.port("epmd")),
        }
        queues = json.loads(subprocess.check_output(command, env={**os.environ, **own_broker}))
        fanouts = [queue["arguments"] for queue in queues if "fanout" in queue["name"]]
        self.assertTrue(fanouts)
        for arguments in fanouts:
            self.assertIn(("x-expires", 60_000), [(name, value) for name, _, value in arguments])
        self.assertEqual({0}, {q["messages_ready"] for q in queues if "fanout" not in q["name"]})
