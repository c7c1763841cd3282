"""The agent's port, on loopback. These need only openssl."""

import socket
import ssl
import tempfile
import threading
import unittest
from pathlib import Path

from dsm.core.errors import InvalidInput, Unavailable
from dsm_docker.channel import Body, Key, Node, Server, endpoint
from dsm_docker.records import Id, NoRoom, Refused
from tests.integration.docker.base import make_key

ID = "a" * 32


class ChannelTest(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder, self.received = Path(scratch.name), []
        self.key = Key(make_key(self.folder / "cluster.pem"))
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        server = Server(self.address, self.key, [self.take, self.refuse])
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        self.node = Node(self.address, self.key)

    def take(self, id: Id, body: Body) -> int:
        self.received.append(b"".join(body))
        return len(self.received[-1])

    def refuse(self, body: Body) -> None:
        raise NoRoom("it is full")

    def test_a_body_arrives_whole(self):
        self.assertEqual(4, self.node.call("take", ID, body=[b"ab", b"", b"cd"], returns=int))

    def test_an_early_refusal_is_heard(self):
        with self.assertRaisesRegex(NoRoom, "it is full"):
            self.node.call("refuse", body=[bytes(2**20)] * 20)

    def test_an_id_cannot_name_another_folder(self):
        with self.assertLogs("dsm_docker"), self.assertRaisesRegex(Refused, "matching regex"):
            self.node.call("take", f"../{ID}")

    def test_only_a_holder_of_the_key_is_served(self):
        stranger = Key(make_key(self.folder / "other.pem"))
        keyless = Key(self.folder / "cluster.pem")
        keyless.client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        for key in (stranger, keyless):
            key.client.check_hostname, key.client.verify_mode = False, ssl.CERT_NONE
            with self.assertRaises(Unavailable):
                Node(self.address, key).call("take", ID)
        self.assertEqual([], self.received)

    def test_a_node_with_another_key_is_told_nothing(self):
        with self.assertRaisesRegex(Unavailable, "certificate verify failed"):
            Node(self.address, Key(make_key(self.folder / "other.pem"))).call("take", ID)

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
