"""Calls to a node's agent, over HTTPS in which both ends prove that they hold the cluster's key.

`POST /v1/NAME` takes a JSON list of arguments, and answers in JSON. A call that streams a body is
a `PUT`, with that list in the query's `arguments`.
"""

import socket
import ssl
from collections.abc import Iterable
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

import msgspec
import urllib3

from dsm.core.errors import InvalidInput, Unavailable
from dsm_docker.records import NodeRefusal, NoRoom

PORT = 9750
CHUNK_BYTES = 2**20
CONNECT_S, ANSWER_S = 20, 600
NO_ROOM = HTTPStatus.INSUFFICIENT_STORAGE
SOCKET_OPTIONS: list[tuple[int, int, int | bytes]] = [
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    # A node that loses power says nothing. Notice that within a minute.
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 10),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5),
]

Body = Iterable[bytes]


class Key:
    """One file with a self-signed certificate and its private key, the same on every node."""

    def __init__(self, path: Path) -> None:
        try:
            if path.stat().st_mode & 0o007:
                raise InvalidInput(f"{path} is open to every user. Run `chmod o= {path}`.")
            self.client = self._context(path, ssl.PROTOCOL_TLS_CLIENT)
            self.server = self._context(path, ssl.PROTOCOL_TLS_SERVER)
        except OSError as error:
            raise InvalidInput(
                f"{path} is not a cluster key ({error}). Give --key a file that holds a "
                "certificate and its private key."
            ) from None

    @staticmethod
    def _context(path: Path, side: Any) -> ssl.SSLContext:
        context = ssl.SSLContext(side)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.check_hostname = False  # The key is the identity.
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_cert_chain(path)
        context.load_verify_locations(path)
        return context


class AgentClient:
    """The calling end. `Unavailable` means that the call may or may not have been carried out."""

    def __init__(self, address: str, key: Key) -> None:
        self.address, self._endpoint, self._key = address, endpoint(address), key

    def call(
        self,
        name: str,
        *arguments: Any,
        body: Body | None = None,
        returns: Any = None,
        timeout_s: float | None = ANSWER_S,
    ) -> Any:
        listed = msgspec.json.encode(arguments)
        try:
            with self._connect() as agent:
                if body is None:
                    timeout = urllib3.Timeout(connect=CONNECT_S, read=timeout_s)
                    answer = agent.urlopen("POST", f"/v1/{name}", listed, timeout=timeout)
                else:
                    # urllib3 sends under its timeout for connecting, and a disk can stall longer.
                    path = f"/v1/{name}?{urlencode({'arguments': listed})}"
                    answer = agent.urlopen("PUT", path, body, timeout=timeout_s)
        except urllib3.exceptions.HTTPError as error:
            raise Unavailable(
                f"{self.address} did not answer ({error.__context__ or error}). Is its agent "
                "running, with this key and this release?"
            ) from None
        if answer.status != HTTPStatus.OK:
            raise (NoRoom if answer.status == NO_ROOM else NodeRefusal)(answer.data.decode())
        return msgspec.json.decode(answer.data, type=returns)

    def _connect(self) -> urllib3.HTTPSConnectionPool:
        return urllib3.HTTPSConnectionPool(
            *self._endpoint,
            ssl_context=self._key.client,
            assert_hostname=False,
            socket_options=SOCKET_OPTIONS,
            retries=False,
        )


def in_words(error: Exception) -> str:
    """Docker's errors keep the daemon's own words apart from the URL that was asked for."""
    return str(getattr(error, "explanation", None) or error)


def endpoint(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and not parts.path:
            return parts.hostname, parts.port or PORT
    except ValueError:
        pass
    raise InvalidInput(f"`{address}` is not of the form HOST or HOST:PORT.")
