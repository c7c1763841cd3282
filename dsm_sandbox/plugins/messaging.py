"""An oslo.messaging driver for the sandbox's own bus, which stands in for RabbitMQ."""

import json
import os
import queue
import socket
import threading
import uuid
from collections.abc import Iterable
from typing import Any

import oslo_messaging
from oslo_messaging._drivers import base, common
from oslo_serialization import jsonutils

RPC_GROUP = "rpc"


class Connection:
    """One socket to the bus. The frames are described in `dsm_sandbox.services.bus`."""

    def __init__(self, url: oslo_messaging.TransportURL) -> None:
        bus = url.hosts[0]
        self.socket = socket.create_connection((bus.hostname, bus.port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.sendall(f"{bus.password}\n".encode())
        self.lines = self.socket.makefile("rb")

    def send(self, verb: str, key: str, body: object) -> None:
        self.socket.sendall(f"{verb}\t{key}\t{jsonutils.dumps(body)}\n".encode())

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self.lines.close()
        self.socket.close()


class Incoming(base.RpcIncomingMessage):
    def __init__(self, driver: "BusDriver", envelope: dict[str, Any]) -> None:
        super().__init__(envelope["context"], envelope["message"])
        self._driver = driver
        self._reply_to = envelope["reply_to"]

    def reply(self, reply: object = None, failure: Any = None) -> None:
        if self._reply_to:
            failure = failure and common.serialize_remote_exception(failure)
            self._driver.publish("offer", self._reply_to, [reply, failure])

    def requeue(self) -> None:
        raise NotImplementedError("The sandbox's bus does not requeue.")

    def heartbeat(self) -> None:
        """Callers wait for their whole timeout, so they need no sign of life."""


class Listener(base.PollStyleListener):
    def __init__(self, driver: "BusDriver", groups: Iterable[tuple[str, str]]) -> None:
        super().__init__()
        self._driver = driver
        self._inbox: queue.Queue[bytes] = queue.Queue()
        self._connection = driver.connect()
        for key, group in groups:
            self._connection.send("listen", key, group)
        threading.Thread(target=self._receive, daemon=True).start()

    def _receive(self) -> None:
        with self._connection:
            for line in self._connection.lines:
                self._inbox.put(line)

    @base.batch_poll_helper
    def poll(self, timeout: float | None = None) -> Incoming | None:
        try:
            line = self._inbox.get(timeout=timeout)
        except queue.Empty:
            return None
        if not line:
            self._inbox.put(line)
            return None
        return Incoming(self._driver, json.loads(line))

    def stop(self) -> None:
        self._connection.socket.shutdown(socket.SHUT_RDWR)
        self._inbox.put(b"")


class BusDriver(base.BaseDriver):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._lock = threading.Lock()
        # One for each process, because workers fork. Sharing it keeps casts in their order.
        self._senders: dict[int, Connection] = {}

    def connect(self) -> Connection:
        return Connection(self._url)

    def publish(self, verb: str, key: str, body: object) -> None:
        with self._lock:
            if os.getpid() not in self._senders:
                self._senders[os.getpid()] = self.connect()
            self._senders[os.getpid()].send(verb, key, body)

    def send(
        self,
        target: oslo_messaging.Target,
        ctxt: object,
        message: object,
        wait_for_reply: bool | None = None,
        timeout: float | None = None,
        *_: object,
        **__: object,
    ) -> object:
        reply_to = uuid.uuid4().hex if wait_for_reply else None
        envelope = {"context": ctxt, "message": message, "reply_to": reply_to}
        key = self._key(target, "fanout" if target.fanout else target.server)
        if not reply_to:
            self.publish("offer" if target.fanout else "queue", key, envelope)
            return None
        with self.connect() as connection:
            connection.send("listen", reply_to, RPC_GROUP)
            connection.send("queue", key, envelope)
            connection.socket.settimeout(timeout)
            try:
                reply, failure = json.loads(connection.lines.readline())
            except TimeoutError:
                raise oslo_messaging.MessagingTimeout(f"No reply from {key}") from None
        if failure:
            raise common.deserialize_remote_exception(failure, self._allowed_remote_exmods)
        return reply

    def send_notification(
        self, target: oslo_messaging.Target, ctxt: object, message: object, *_: object, **__: object
    ) -> None:
        envelope = {"context": ctxt, "message": message, "reply_to": None}
        self.publish("offer", self._key(target), envelope)

    def listen(self, target: oslo_messaging.Target, *batching: object) -> base.Listener:
        groups = [
            (self._key(target, "fanout"), uuid.uuid4().hex),
            (self._key(target), RPC_GROUP),
            (self._key(target, target.server), RPC_GROUP),
        ]
        return base.PollStyleListenerAdapter(Listener(self, groups), *batching)

    def listen_for_notifications(
        self, targets: Iterable[tuple[oslo_messaging.Target, str]], pool: str, *batching: object
    ) -> base.Listener:
        groups = [(self._key(target, priority), pool) for target, priority in targets]
        return base.PollStyleListenerAdapter(Listener(self, groups), *batching)

    def cleanup(self) -> None:
        if sender := self._senders.pop(os.getpid(), None):
            sender.__exit__()

    def _key(self, target: oslo_messaging.Target, suffix: str | None = None) -> str:
        parts = (target.exchange or self._default_exchange, target.topic, suffix)
        return ".".join(filter(None, parts))
