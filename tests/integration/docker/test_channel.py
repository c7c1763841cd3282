"""The agent's port, on loopback. These need only openssl."""

import asyncio
import queue
import socket
import ssl
import tempfile
import threading
import unittest
from pathlib import Path

from dsm.core.errors import InvalidInput, Unavailable
from dsm_docker.channel import AgentClient, Body, Key, endpoint
from dsm_docker.node import server
from dsm_docker.records import Id, NodeRefusal, NoRoom
from tests.integration.docker.base import make_key

ID = "a" * 32


class ChannelTest(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder, self.received = Path(scratch.name), []
        self.key = Key(make_key(self.folder / "cluster.pem"))
        self.cuts, listener = queue.Queue(), socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{listener.getsockname()[1]}"
        self.addCleanup((loop := asyncio.new_event_loop()).close)
        serving = loop.create_task(server.serve(listener, self.key, [self.take, self.refuse]))
        thread = threading.Thread(target=loop.run_until_complete, args=[asyncio.wait([serving])])
        thread.start()
        self.addCleanup(thread.join)
        self.addCleanup(loop.call_soon_threadsafe, serving.cancel)
        self.node = AgentClient(self.address, self.key)

    def take(self, id: Id, body: Body) -> int:
        try:
            self.received.append(b"".join(body))
        except OSError as error:
            self.cuts.put(error)
            raise NodeRefusal("it was cut") from None
        return len(self.received[-1])

    def refuse(self, body: Body) -> None:
        raise NoRoom("it is full")

    def test_a_body_arrives_whole(self):
        self.assertEqual(4, self.node.call("take", ID, body=[b"ab", b"", b"cd"], returns=int))

    def test_a_body_that_is_cut_is_not_taken_for_whole(self):
        def body():
            yield from [bytes(2**20)] * 20
            raise NodeRefusal("tar failed")

        with self.assertRaisesRegex(NodeRefusal, "tar failed"):
            self.node.call("take", ID, body=body())
        self.assertIsInstance(self.cuts.get(timeout=60), ConnectionError)
        self.assertEqual([], self.received)

    def test_a_caller_that_hangs_holds_up_no_other(self):
        with socket.create_connection(endpoint(self.address)):
            self.assertEqual(1, self.node.call("take", ID, body=[b"a"], returns=int))

    def test_an_early_refusal_is_heard(self):
        with self.assertRaisesRegex(NoRoom, "it is full"):
            self.node.call("refuse", body=[bytes(2**20)] * 20)

    def test_an_id_cannot_name_another_folder(self):
        with self.assertLogs("dsm_docker"), self.assertRaisesRegex(NodeRefusal, "matching regex"):
            self.node.call("take", f"../{ID}", body=[])

    def test_only_a_holder_of_the_key_is_served(self):
        stranger = Key(make_key(self.folder / "other.pem"))
        keyless = Key(self.folder / "cluster.pem")
        keyless.client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        for key in (stranger, keyless):
            key.client.load_verify_locations(self.folder / "cluster.pem")
            with self.assertRaises(Unavailable):
                AgentClient(self.address, key).call("take", ID, body=[b"a"])
        self.assertEqual([], self.received)

    def test_a_node_with_another_key_is_told_nothing(self):
        with self.assertRaisesRegex(Unavailable, "certificate verify failed"):
            AgentClient(self.address, Key(make_key(self.folder / "other.pem"))).call(
                "take", ID, body=[b"a"]
            )

    def test_a_key_must_be_secret_and_a_key(self):
        path = self.folder / "cluster.pem"
        path.write_text("nonsense")
        with self.assertRaisesRegex(InvalidInput, "not a cluster key"):
            Key(path)
        path.chmod(0o644)
        with self.assertRaisesRegex(InvalidInput, "open to every user"):
            Key(path)

    def test_addresses(self):
        self.assertEqual([("node1", 9750), ("::1", 1)], [endpoint("node1"), endpoint("[::1]:1")])
        for address in ("", "node:port", "tcp://node:1"):
            with self.assertRaisesRegex(InvalidInput, "HOST:PORT"):
                endpoint(address)
