"""The source's half of a move. It leads, so a move does not depend on whoever asked for it.

The copy here stays frozen until the other is known to run or known never to. A note on disk
says which question is open, so an agent that restarts settles the move as the first would have.
"""

import contextlib
from datetime import datetime, timezone
from typing import Any, get_args

import msgspec
from docker.utils import parse_repository_tag
from oslo_log import log

from dsm.core.errors import DsmError, Unavailable
from dsm.core.model.records import Migration
from dsm_docker.channel import AgentClient, Key, in_words
from dsm_docker.node import archive, checkpoint
from dsm_docker.node.engine import Engine, Managed, same_config
from dsm_docker.node.folder import load, save
from dsm_docker.records import Id, NodeRefusal

LOG = log.getLogger(__name__)


class Leaving(msgspec.Struct):
    target: str  # Its agent's address.
    copy: str  # Docker's id there.
    may_have_started: bool


class Departures:
    def __init__(self, engine: Engine, key: Key) -> None:
        self._engine, self._key = engine, key

    def migrate(self, id: Id, target: str) -> None:
        folder = self._engine.folder(id)
        with self._engine.holding(id) as container:
            if container.status != "running":
                raise NodeRefusal(f"it is {container.status}")
            if reason := checkpoint.why_fixed(self._engine, container):
                raise NodeRefusal(str(reason))
            save(folder.last_move, _move(id, "failed"))  # Until the target says otherwise.
            failure = "it did not keep running on the target"
            try:
                self._send(container, AgentClient(target, self._key))
            except Exception as error:
                failure = in_words(error)
            try:
                arrived = self._settle(id)
            except Unavailable as error:
                raise NodeRefusal(f"it is settled once the target is back. {error}") from None
            if not arrived:
                raise NodeRefusal(f"left running where it was, since {failure}")

    def send_image(self, image: str, target: str) -> None:
        node = AgentClient(target, self._key)
        if not node.call("has_image", image, returns=bool):
            # For a name without a tag, Docker would save every tag and overwrite the target's.
            tagged = image if parse_repository_tag(image)[1] else f"{image}:latest"
            node.call("load_image", None, body=self._engine.api.get_image(tagged))

    def settle_interrupted(self, id: str) -> None:
        if self._engine.folder(id).leaving.exists():
            outcome = "finished" if self._settle(id) else "undone"
            LOG.info("Interrupted move of %s: %s.", id, outcome)

    def _send(self, container: Managed, target: AgentClient) -> None:
        engine, id = self._engine, container.request.id
        folder = engine.folder(id)
        self.send_image(container.details["Image"], target.address)
        samples = folder.samples.read_bytes() if folder.samples.exists() else b""
        copy = target.call(
            "prepare", container.request, same_config(container), samples, returns=str
        )
        checkpoint.discard(engine, container)  # One left by a move that was cut off.
        save(folder.leaving, Leaving(target.address, copy, may_have_started=False))
        checkpoint.take(engine, container)
        for part in get_args(checkpoint.Part):
            body = archive.pack(checkpoint.location(engine, container, part))
            target.call("receive", id, copy, part, body=body)
        save(folder.leaving, Leaving(target.address, copy, may_have_started=True))
        target.call("restore", id, copy)

    def _settle(self, id: str) -> bool:
        """Leave one copy running, and say whether it is the target's."""
        if (leaving := load(self._engine.folder(id).leaving, Leaving)) is None:
            return False
        target = AgentClient(leaving.target, self._key)
        arrived = leaving.may_have_started and target.call("settle", id, leaving.copy, returns=bool)
        (self._finish if arrived else self._undo)(id, target, leaving.copy)
        return arrived

    def _finish(self, id: str, target: AgentClient, copy: str) -> None:
        if container := self._engine.managed().get(id):
            self._engine.api.remove_container(container.docker_id, force=True)
        target.call("release", id, copy, _move(id, "completed"))
        self._engine.folder(id).remove()

    def _undo(self, id: str, target: AgentClient, copy: str) -> None:
        if container := self._engine.managed().get(id):
            checkpoint.resume(self._engine, container)
            checkpoint.discard(self._engine, container)
        self._engine.folder(id).leaving.unlink()
        with contextlib.suppress(DsmError):  # It also clears up by itself, later.
            target.call("settle", id, copy, returns=bool)


def _move(id: str, status: Any) -> Migration:
    now = datetime.now(timezone.utc)
    return Migration(server=id, source=None, destination=None, status=status, time=now)
