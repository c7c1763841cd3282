"""Takes a member from a service."""

import contextlib
from datetime import datetime, timezone

from oslo_log import log

from dsm.core.errors import DsmError
from dsm.core.model.records import Time
from dsm.core.reasons import Scaling
from dsm.core.strategies.scale.members import POOLED
from dsm.openstack.api import Document
from dsm.openstack.scaling.membership import STOP_TAG
from dsm.openstack.servers import STATE
from dsm_watcher.actions.base import Skip
from dsm_watcher.actions.member import MemberAction, MemberInput, fault_of

LOG = log.getLogger(__name__)


class StopInput(MemberInput, kw_only=True, frozen=True):
    server: str
    expires: Time


class Stop(MemberAction):
    """Shelves a member of a service, or deletes one that DSM created for it."""

    INPUT = StopInput
    step: StopInput

    def check(self) -> None:
        self._surplus()

    def run(self) -> None:
        compute, deletes = self.cloud.compute, self.step.definition.template is not None
        with self.turn():
            try:
                server = self._surplus()
            except Skip as skip:  # Something changed in the moment since `check`.
                LOG.info("%s: %s", self.step.service, skip)
                return
            is_down = self.membership.awaits_deletion(server)
            request_id = None if is_down else self._shut_down(deletes)
        if request_id:
            server = self.offload(self.settle(server["id"]))
        if deletes:
            self.delete(server)
        elif request_id and server[STATE] != POOLED:
            cause = compute.failure(server["id"], request_id) or fault_of(server)
            raise DsmError(Scaling.NOT_SHELVED(server=server["name"], words=cause))

    def _shut_down(self, deletes: bool) -> str:
        """Both ways let the guest finish its requests. Deleting alone would cut its power."""
        compute, server_id = self.cloud.compute, self.step.server
        if not deletes:
            return compute.act(server_id, "shelve")
        request_id = compute.act(server_id, "os-stop")
        # The tag lets the next audit finish the job after a crash. On a server that Nova had
        # refused to stop, it would get that deleted when its owner next stops it.
        with contextlib.suppress(DsmError):
            compute.put(f"/servers/{server_id}/tags/{STOP_TAG}")
        return request_id

    def _surplus(self) -> Document:
        members = self.membership.members()
        server = next((member for member in members if member["id"] == self.step.server), None)
        if server is None:
            raise Skip(Scaling.MEMBER_GONE(server=self.step.resource_name))
        if why_kept := self.why_kept(server):
            raise Skip(Scaling.MEMBER_KEPT(server=server["name"], why=why_kept))
        if self.membership.awaits_deletion(server):
            return server
        if (status := self.membership.status(server)) != "active":
            raise Skip(Scaling.MEMBER_CHANGED(server=server["name"], status=status))
        if datetime.now(timezone.utc) > self.step.expires:
            raise Skip(Scaling.RATE_TOO_OLD())
        if (serving := self.count(members, "active")) <= self.step.members:
            raise Skip(Scaling.TOO_FEW_SERVING(service=self.step.service, members=serving))
        return server
