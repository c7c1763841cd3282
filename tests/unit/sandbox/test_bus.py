"""The sandbox's own broker, driven through oslo.messaging."""

import queue
import socket
import sys
import tempfile
import unittest
from pathlib import Path

import oslo_messaging
from oslo_config import cfg

from dsm_sandbox.processes import LOOPBACK, PATIENCE_S, Processes, free_port
from dsm_sandbox.settings import Settings, State


class Endpoint:
    def __init__(self):
        self.heard = queue.Queue()

    def tell(self, context, word):
        self.heard.put(word)

    def divide(self, context, by):
        return context["number"] / by


class BusTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.port = free_port()
        State(Settings(), "secret", {"bus": cls.port}).write(Path(folder.name))
        processes = Processes(Path(folder.name))
        processes.start("bus", [sys.executable, "-m", "dsm_sandbox.services.bus"])
        cls.addClassCleanup(processes.stop_all)
        processes.wait_ready(["bus"])

    def setUp(self):
        url = f"dsmsandbox://bus:secret@{LOOPBACK}:{self.port}/"
        self.transport = oslo_messaging.get_rpc_transport(cfg.CONF, url)
        self.addCleanup(self.transport.cleanup)
        target = oslo_messaging.Target(topic=self.id())
        self.client = oslo_messaging.get_rpc_client(self.transport, target, timeout=PATIENCE_S)

    def serve(self, name):
        endpoint = Endpoint()
        target = oslo_messaging.Target(topic=self.id(), server=name)
        server = oslo_messaging.get_rpc_server(self.transport, target, [endpoint], "threading")
        server.start()
        self.addCleanup(server.wait)
        self.addCleanup(server.stop)
        return endpoint

    def test_a_call_returns_the_result_or_raises_the_error(self):
        self.serve("a")

        self.assertEqual(3, self.client.call({"number": 6}, "divide", by=2))
        with self.assertLogs(level="ERROR"), self.assertRaises(ZeroDivisionError):
            self.client.call({"number": 6}, "divide", by=0)

    def test_a_cast_waits_for_a_server_that_is_down(self):
        self.client.cast({}, "tell", word="early")

        self.assertEqual("early", self.serve("a").heard.get(timeout=PATIENCE_S))

    def test_a_fanout_reaches_every_worker(self):
        workers = [self.serve(name) for name in "ab"]
        for name in "ab":
            self.client.prepare(server=name).call({"number": 1}, "divide", by=1)

        self.client.prepare(fanout=True).cast({}, "tell", word="all")

        self.assertEqual(["all", "all"], [each.heard.get(timeout=PATIENCE_S) for each in workers])

    def test_a_call_that_nobody_takes_times_out(self):
        with self.assertRaises(oslo_messaging.MessagingTimeout):
            self.client.prepare(timeout=0.01).call({}, "tell", word="anyone?")

    def test_a_wrong_password_is_turned_away(self):
        with socket.create_connection((LOOPBACK, self.port), timeout=PATIENCE_S) as client:
            client.sendall(b"guess\n")
            self.assertEqual(b"", client.recv(1))
