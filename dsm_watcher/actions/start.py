"""Adds a member to a service."""

from oslo_log import log

from dsm.core.errors import DsmError
from dsm.core.strategies.scale.members import POOLED
from dsm.openstack.api import Document, Refused
from dsm.openstack.scaling.creation import in_project, request_body
from dsm.openstack.scaling.roster import TOKEN_MARK
from dsm.openstack.servers import STATE
from dsm_watcher.actions.base import Skip
from dsm_watcher.actions.member import MemberAction, MemberInput, fault_of

LOG = log.getLogger(__name__)


class StartInput(MemberInput, kw_only=True, frozen=True):
    host: str
    server: str | None = None  # From the pool.
    token: str
    anywhere: bool = False  # Whether Nova may choose another host if this one fails.


class NotStarted(DsmError):
    """Nothing is left of the attempt, so another may follow."""


class Start(MemberAction):
    """Unshelves a member of a service onto a host, or creates one there from a template."""

    INPUT = StartInput
    step: StartInput
    _request_id: str | None = None

    def check(self) -> None:
        self._under_way()

    def run(self) -> None:
        try:
            self._start(self.step.host)
        except (Refused, NotStarted) as error:
            if not self.step.anywhere:
                raise
            # Nova has filters that DSM cannot see, and every audit would choose this host again.
            LOG.warning("%s on %s: %s Nova will choose.", self.step.service, self.step.host, error)
            self._start(None)

    def _start(self, host: str | None) -> None:
        with self.turn():
            try:
                server_id = self._under_way() or self._request(host)
            except Skip as skip:  # Another plan came first, in the moment since `check`.
                LOG.info("%s: %s", self.step.service, skip)
                return
        server = self.settle(server_id)
        if server[STATE] == "active":
            return
        if self.step.server:
            raise NotStarted(f"{server['name']} was not unshelved: {self._cause(server)}")
        self.delete(server)
        raise NotStarted(f"{server['name']} failed to build and was deleted: {fault_of(server)}")

    def _under_way(self) -> str | None:
        """The server, if it was asked for already, as before a crash. Skips a needless start."""
        members = self.roster.members()
        own = next(filter(self._is_subject, members), None)
        if own and (standing := self.roster.standing(own)) != POOLED:
            if standing not in ("building", "active"):
                if self.step.server:
                    raise Skip(f"{own['name']} has left the pool: it is {standing}.")
                if not self.roster.is_spent(own):  # It must not be deleted as a failed build.
                    raise Skip(f"{own['name']} was created already, and is {standing}.")
            return own["id"]
        if self.step.server and not own:
            raise Skip(f"{self.step.resource_name} is no longer a member.")
        if own and (why_kept := self.roster.why_kept(own)):
            raise Skip(f"{own['name']} is not started, since {why_kept}.")
        if (running := self.count(members, "building", "active")) >= self.step.members:
            raise Skip(f"{self.step.service} has {running} members already.")
        return None

    def _is_subject(self, member: Document) -> bool:
        if self.step.server:
            return member["id"] == self.step.server
        return member["metadata"].get(TOKEN_MARK) == self.step.token and self.roster.is_own(member)

    def _request(self, host: str | None) -> str:
        compute, service = self.cloud.compute, self.step.definition
        if server_id := self.step.server:
            self.offload(compute.server(server_id))
            self._request_id = compute.act(server_id, "unshelve", {"host": host} if host else None)
            return server_id
        if service.template is None:
            raise DsmError(f"{service.name} has no template to create a member from.")
        body = request_body(service, service.template, self.step.token, host)
        return in_project(compute, service.project).post("/servers", body)["server"]["id"]

    def _cause(self, server: Document) -> str:
        """Nova records nothing when its scheduler finds no host for an unshelve."""
        failure = self._request_id and self.cloud.compute.failure(server["id"], self._request_id)
        return failure or f"Nova found no host for it, or gave up. {fault_of(server)}"
