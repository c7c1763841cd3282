"""Answers that a healthy sandbox does not give, from a server of the test's own."""

import json
import threading
import unittest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random
from urllib.parse import parse_qsl, urlsplit

from keystoneauth1 import noauth, session

from dsm.core.errors import Unavailable
from dsm.openstack.api import TooOld
from dsm.openstack.compute import Compute


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, body = self.server.answer(dict(parse_qsl(urlsplit(self.path).query)))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *_):
        pass


class ApiTest(unittest.TestCase):
    def nova(self, answer, timeout=None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.answer, server.handle_error = answer, lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        client = session.Session(noauth.NoAuth(), timeout=timeout)
        client.session.trust_env = False
        self.addCleanup(client.session.close)
        return Compute(client, endpoint_override=f"http://127.0.0.1:{server.server_port}")

    def test_server_groups_are_read_past_novas_silent_limit(self):
        groups = list(range(2500))
        nova = self.nova(lambda q: (200, {"server_groups": groups[int(q["offset"]) :][:1000]}))
        self.assertEqual(groups, nova.server_groups())

    def test_the_stubs_of_a_cell_that_is_down_are_left_out(self):
        stub = {"host": "a", "status": "UNKNOWN"}
        nova = self.nova(lambda _: (200, {"services": [stub], "servers": [{"id": "s", **stub}]}))
        self.assertEqual(([], []), (nova.services(), nova.servers()))

    def test_half_a_surrogate_pair_becomes_a_replacement_character(self):
        random, parts = Random(0), ("\\", "u", "d800", "\udce9", "\ud83d", "\U0001f600", '"', "é")
        texts = ["".join(random.choices(parts, k=6)) for _ in range(500)]
        mended = [t.encode("utf-16", "surrogatepass").decode("utf-16", "replace") for t in texts]
        self.assertEqual(mended, self.nova(lambda _: (200, {"aggregates": texts})).aggregates())

    def test_a_nova_that_is_too_old_is_told_apart(self):
        nova = self.nova(lambda _: (406, {"computeFault": {"message": "Maximum is 2.93."}}))
        with self.assertRaisesRegex(TooOld, "Maximum is 2.93. DSM needs OpenStack 2023.1"):
            nova.aggregates()

    def test_a_proxys_page_is_an_outage(self):
        with self.assertRaisesRegex(Unavailable, "Nova answered 502 .* Bad Gateway"):
            self.nova(lambda _: (502, b"<html>")).aggregates()
        with self.assertRaisesRegex(Unavailable, "Too Many Requests"):
            self.nova(lambda _: (429, b"<html>")).aggregates()
        with self.assertRaisesRegex(Unavailable, "is not JSON"):
            self.nova(lambda _: (200, b"<html>")).aggregates()

    def test_a_call_that_hangs_is_given_up(self):
        released = threading.Event()
        nova = self.nova(lambda _: released.wait(), timeout=0.05)
        self.addCleanup(released.set)
        with self.assertRaisesRegex(Unavailable, "Nova cannot be reached: .*timed out"):
            nova.aggregates()
