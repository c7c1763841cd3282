"""The real scheduler, fed by real agents over a real RabbitMQ, in bursts and outages."""

import collections
import json
import os
import signal
import subprocess
import sys
import unittest
from pathlib import Path

from dsm_sandbox.processes import wait_for
from dsm_sandbox.prometheus import Prometheus
from dsm_sandbox.sandbox import Sandbox
from tests.integration.nova import cloud

HOT, *COOL = cloud.NAMES
ROOM = int(cloud.CPU_LIMIT * cloud.HOSTS[0].cpus / cloud.SERVER_CPU)


class Scheduler(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        if folder := os.environ.get("DSM_RABBITMQ_SANDBOX"):
            cls.sandbox = Sandbox(folder)
        else:
            cls.sandbox = Sandbox.up(cloud.SETTINGS)
            cls.addClassCleanup(cls.sandbox.down)

    def setUp(self):
        cloud.empty(self.sandbox)
        # Packing would choose it first, and so would a worker that had missed its reports.
        self.sandbox.world.set_load(HOT, cpu=0.95, memory=0.4)
        cloud.start_agents(self.sandbox)

    def boot(self):
        return self.sandbox.cloud.host_of(self.sandbox.cloud.boot(flavor="small"))

    def schedule(self, requests, each=1):
        script, conf = (
            Path(__file__).with_name("conductor.py"),
            self.sandbox.folder / "etc/nova.conf",
        )
        done = subprocess.run(
            [sys.executable, script, conf, str(requests), str(each)], capture_output=True, text=True
        )
        self.assertEqual(0, done.returncode, done.stderr)
        return collections.Counter(json.loads(done.stdout.splitlines()[-1]))

    def assert_bursts_hold(self, *, eventlet):
        # These servers will never show in a sample, so their estimates must not fade.
        conf = {"dsm_scheduler": {"warm_up": 10**6}}
        cloud.start_scheduler(self.sandbox, conf, scheduler_workers=1, eventlet=eventlet)
        # The first leaves one host nearly full, and together they nearly fill the cloud.
        placed = self.schedule(1, each=47) + self.schedule(94)
        self.assertEqual((141, 0), (placed.total(), placed[HOT]))
        self.assertLessEqual(max(placed.values()), ROOM)

        cloud.start_scheduler(self.sandbox, conf, scheduler_workers=4, eventlet=eventlet)
        placed = self.schedule(100)
        self.assertEqual((100, 0), (placed.total(), placed[HOT]))
        self.assertLessEqual(max(placed.values()), ROOM * 1.25)
        self.assertIn(self.boot(), COOL)
        self.assertNotIn("ERROR dsm", cloud.scheduler_log(self.sandbox))

    def test_bursts_under_native_threads(self):
        self.assert_bursts_hold(eventlet=False)

    def test_bursts_under_eventlet(self):
        self.assert_bursts_hold(eventlet=True)

    def test_boots_go_on_while_the_agents_hang_and_when_they_are_gone(self):
        for eventlet, harm in (False, self.hang), (True, self.sandbox.stop):
            with self.subTest(eventlet=eventlet):
                brief = {"dsm_scheduler": {"max_sample_age": 1}}
                cloud.start_agents(self.sandbox)
                cloud.start_scheduler(self.sandbox, brief, scheduler_workers=1, eventlet=eventlet)
                for name in cloud.NAMES:
                    harm(f"agent-{name}")
                wait_for(
                    lambda: self.boot() and self.logged("judged by allocations"), "stale samples"
                )
                self.assertIn(self.boot(), cloud.NAMES)
                self.doCleanups()

    def test_boots_go_on_while_prometheus_hangs_and_when_it_is_gone(self):
        (folder := self.sandbox.folder / "own-prometheus").mkdir(exist_ok=True)
        with Prometheus(folder) as prometheus:
            conf = {
                "dsm_telemetry": {"driver": "prometheus", "url": prometheus.url, "timeout": 600}
            }
            prometheus.processes.send("prometheus", signal.SIGSTOP)
            for eventlet in False, True:
                self.sandbox.configure(nova_conf=conf, scheduler_workers=2, eventlet=eventlet)
                self.assertIn(self.boot(), cloud.NAMES)
        wait_for(lambda: self.logged("Cannot read the hosts' load"), "the outage to be logged")
        self.assertIn(self.boot(), cloud.NAMES)

    def test_reports_and_boots_resume_after_the_broker_restarts(self):
        cloud.start_scheduler(self.sandbox, scheduler_workers=1, eventlet=False)
        self.assertIn(self.boot(), COOL)
        self.sandbox.stop("rabbitmq", "nova")
        for name in cloud.NAMES[:-1]:
            self.sandbox.world.set_load(name, cpu=0.95, memory=0.4)
        self.sandbox.start("rabbitmq", "nova")
        # A request is lost until the scheduler listens again: for Nova's calls, and for reports.
        wait_for(lambda: self.logged("Reconnected to AMQP server") >= 2, "both connections")
        wait_for(lambda: self.boot() == cloud.NAMES[-1], "the new loads to be heard of")

    def hang(self, name):
        self.sandbox.processes.send(name, signal.SIGSTOP)
        self.addCleanup(self.sandbox.processes.send, name, signal.SIGCONT)

    def logged(self, words):
        return cloud.scheduler_log(self.sandbox).count(words)
