"""Calls to a node's agent, over TLS in which both ends prove that they hold the cluster's key.

A call is a series of frames: the name and arguments, the chunks of a body, and an empty one.
"""

import collections
import logging
import socket
import socketserver
import ssl
import typing
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from dsm.core.errors import DsmError, InvalidInput, Unavailable
from dsm_docker.records import NoRoom, Refused

LOG = logging.getLogger(__name__)

PORT = 9750
CHUNK_BYTES = 2**20
CONNECT_S, ANSWER_S = 20, 600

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


class Node:
    """The calling end. `Unavailable` means that the call may or may not have been carried out."""

    def __init__(self, address: str, key: Key) -> None:
        self.address, self._endpoint, self._key = address, endpoint(address), key

    def call(
        self,
        name: str,
        *arguments: Any,
        body: Body = (),
        returns: Any = None,
        timeout_s: float | None = ANSWER_S,
    ) -> Any:
        try:
            with self._connect() as connection, connection.makefile("rwb") as stream:
                connection.settimeout(timeout_s)
                _write(stream, msgspec.msgpack.encode((name, arguments)))
                for chunk in filter(None, body):
                    _write(stream, chunk)
                _write(stream, b"")
                outcome, result = msgspec.msgpack.decode(_read(stream))
        except OSError as error:
            raise Unavailable(
                f"{self.address} did not answer ({error}). Is its agent running, with this key?"
            ) from None
        if outcome != "done":
            raise (NoRoom if outcome == NoRoom.__name__ else Refused)(result)
        return msgspec.convert(result, returns)

    def _connect(self) -> ssl.SSLSocket:
        connection = socket.create_connection(self._endpoint, CONNECT_S)
        return self._key.client.wrap_socket(_tuned(connection))


class Server(socketserver.ThreadingTCPServer):
    """The answering end. A call's annotations validate its arguments, and one may be a `body`."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = 128

    def __init__(self, address: str, key: Key, calls: Iterable[Callable[..., Any]]) -> None:
        self._key, self._calls = key, {call.__name__: call for call in calls}
        try:
            self.address_family = socket.getaddrinfo(*endpoint(address))[0][0]
            super().__init__(endpoint(address), socketserver.BaseRequestHandler)
        except OSError as error:
            raise InvalidInput(f"Cannot listen on {address}: {error}.") from None

    def finish_request(self, request: Any, client_address: Any) -> None:
        request.settimeout(CONNECT_S)
        try:
            with (
                self._key.server.wrap_socket(_tuned(request), server_side=True) as connection,
                connection.makefile("rwb") as stream,
            ):
                connection.settimeout(ANSWER_S)
                name, arguments = msgspec.msgpack.decode(_read(stream))
                body = iter(lambda: _read(stream), b"")
                answer = self._answer(name, arguments, body)
                collections.deque(body, 0)  # The caller listens only once it has sent it all.
                _write(stream, msgspec.msgpack.encode(answer))
        except OSError as error:
            LOG.warning("Dropped a call from %s: %s", client_address[0], error)

    def _answer(self, name: str, arguments: list[Any], body: Iterator[bytes]) -> tuple[str, Any]:
        try:
            call = self._calls[name]
            types = typing.get_type_hints(call, include_extras=True)
            checked = list(map(msgspec.convert, arguments, types.values()))
            return "done", call(*checked, body) if "body" in types else call(*checked)
        except Exception as error:
            if not isinstance(error, DsmError):
                LOG.exception("`%s` failed.", name)
            return type(error).__name__, in_words(error)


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


def _tuned(connection: socket.socket) -> socket.socket:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # A node that loses power says nothing. Notice that within a minute.
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 10)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5)
    return connection


def _write(stream: Any, frame: bytes) -> None:
    stream.write(len(frame).to_bytes(4, "big"))
    stream.write(frame)
    stream.flush()


def _read(stream: Any) -> bytes:
    return _read_exactly(stream, int.from_bytes(_read_exactly(stream, 4), "big"))


def _read_exactly(stream: Any, size: int) -> bytes:
    if len(data := stream.read(size)) < size:
        raise ConnectionError("the connection was cut")
    return data
