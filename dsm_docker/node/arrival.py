"""The target's half of a move.

A copy is `arriving` until the source has removed its own. Till then it is neither moved on nor
removed, or the source would take its absence for a failure and thaw a second one.
"""

import contextlib
import subprocess
import time
from collections.abc import Iterator
from typing import Any

from dateutil.parser import isoparse

from dsm.core.model.records import Migration
from dsm_docker.channel import Body
from dsm_docker.node import archive, checkpoint
from dsm_docker.node.engine import Engine, Managed
from dsm_docker.node.folder import load, save
from dsm_docker.records import ContainerRequest, Id, NodeRefusal

ABANDONED_S = 1800
# A copy that ends this soon was badly restored. One that ran longer has files worth keeping.
STILLBORN_S = 10


class Arrivals:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._since = engine, time.time()

    def prepare(self, request: ContainerRequest, config: dict[str, Any], samples: bytes) -> str:
        """Claim the room and create the copy."""
        engine, folder = self._engine, self._engine.folder(request.id)
        if need := checkpoint.lacking(engine):
            raise NodeRefusal(f"the target has no {need}")
        if folder.leaving.exists():
            raise NodeRefusal("the target is still the source of a move of it")
        with engine.locks[request.id]:
            self._drop_unstarted(request.id)
            if request.id in engine.managed():
                raise NodeRefusal("the target already has a copy")
            save(folder.arriving, time.time())
            folder.samples.write_bytes(samples)
            try:
                return engine.create(request, config)
            except Exception:
                self._drop_unstarted(request.id)
                raise

    def receive(self, id: Id, copy: str, part: checkpoint.Part, body: Body) -> None:
        with self._awaited(id, copy) as container:
            archive.unpack(body, checkpoint.location(self._engine, container, part))
            save(self._engine.folder(id).arriving, time.time())

    def restore(self, id: Id, copy: str) -> None:
        with self._awaited(id, copy) as container:
            checkpoint.restore(self._engine, container)
            checkpoint.announce(self._engine, container)

    def settle(self, id: Id, copy: str) -> bool:
        """Whether the copy has taken over. If it has not, it is removed, so it never can."""
        with self._engine.locks[id]:
            if (container := self._engine.inspect(copy)) is None:
                return False
            if not self._engine.folder(id).arriving.exists():
                return True
            if not (state := container.details["State"])["Running"]:
                ran = isoparse(state["FinishedAt"]) - isoparse(state["StartedAt"])
                if container.status == "created" or ran.total_seconds() < STILLBORN_S:
                    self._drop(id, container)
                    return False
                if state["ExitCode"]:  # This node or its daemon went down meanwhile.
                    self._engine.api.start(copy)
            checkpoint.discard(self._engine, container)
            # On this answer the source deletes the only other copy of the files.
            subprocess.run(["sync", "--file-system", self._engine.home], check=True)
            return True

    def release(self, id: Id, copy: str, move: Migration) -> None:
        folder = self._engine.folder(id)
        with self._engine.locks[id]:
            if (container := self._engine.inspect(copy)) and folder.arriving.exists():
                # Again, since the source's last packets may have taught a switch the old port.
                checkpoint.announce(self._engine, container)
                save(folder.last_move, move)
                folder.arriving.unlink()

    def drop_abandoned(self, id: str) -> None:
        """Free the room of a move that stopped, or that was cut by this agent's restart."""
        heard = load(self._engine.folder(id).arriving, float)
        if heard and heard < max(self._since, time.time() - ABANDONED_S):
            self._drop_unstarted(id)

    @contextlib.contextmanager
    def _awaited(self, id: str, copy: str) -> Iterator[Managed]:
        with self._engine.locks[id]:
            container = self._engine.inspect(copy)
            awaited = self._engine.folder(id).arriving.exists()
            if not (awaited and container and container.request.id == id):
                raise NodeRefusal("the target has given up on this move")
            if container.status != "created":
                raise NodeRefusal("the target's copy has already been started")
            yield container

    def _drop_unstarted(self, id: str) -> None:
        if self._engine.folder(id).arriving.exists():
            container = self._engine.managed().get(id)
            if container is None or container.status == "created":
                self._drop(id, container)

    def _drop(self, id: str, container: Managed | None) -> None:
        if container:
            # Not by force: Docker refuses if a restore that was under way has just started it.
            self._engine.api.remove_container(container.docker_id)
        self._engine.folder(id).remove()
