"""Takes a member from a service."""

import contextlib
from datetime import datetime, timezone

from oslo_log import log

from dsm.core.errors import DsmError
from dsm.core.model.records import Time
from dsm.core.strategies.scale.members import POOLED
from dsm.openstack.api import Document
from dsm.openstack.scaling.roster import STOP_TAG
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
            request_id = None if self.roster.is_spent(server) else self._shut_down(deletes)
        if request_id:
            server = self.offload(self.settle(server["id"]))
        if deletes:
            self.delete(server)
        elif request_id and server[STATE] != POOLED:
            cause = compute.failure(server["id"], request_id) or fault_of(server)
            raise DsmError(f"{server['name']} was not shelved: {cause}")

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
        members = self.roster.members()
        server = next((member for member in members if member["id"] == self.step.server), None)
        if server is None:
            raise Skip(f"{self.step.resource_name} is gone, or no longer a member.")
        if why_kept := self.roster.why_kept(server):
            raise Skip(f"{server['name']} is not stopped, since {why_kept}.")
        if self.roster.is_spent(server):
            return server
        if (standing := self.roster.standing(server)) != "active":
            raise Skip(f"{server['name']} is {standing}.")
        if datetime.now(timezone.utc) > self.step.expires:
            raise Skip("The request rate that this plan rests on is too old. Audit again.")
        if (serving := self.count(members, "active")) <= self.step.members:
            raise Skip(f"{self.step.service} has only {serving} members serving.")
        return server
