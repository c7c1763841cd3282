"""Adds a member to a service."""

from oslo_log import log

from dsm.core.errors import DsmError
from dsm.core.reasons import Scaling
from dsm.core.strategies.scale.members import POOLED
from dsm.openstack.api import Document, Refused
from dsm.openstack.scaling.creation import in_project, request_body
from dsm.openstack.scaling.membership import TOKEN_MARK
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
            raise NotStarted(
                Scaling.NOT_UNSHELVED(server=server["name"], words=self._cause(server))
            )
        self.delete(server)
        raise NotStarted(Scaling.MEMBER_BUILD_FAILED(server=server["name"], words=fault_of(server)))

    def _under_way(self) -> str | None:
        """The server, if it was asked for already, as before a crash. Skips a needless start."""
        members = self.membership.members()
        own = next(filter(self._is_subject, members), None)
        if own and (status := self.membership.status(own)) != POOLED:
            # A new member that has run must not be deleted as a failed build.
            is_failed_build = not self.step.server and self.membership.awaits_deletion(own)
            if status not in ("building", "active") and not is_failed_build:
                raise Skip(Scaling.MEMBER_CHANGED(server=own["name"], status=status))
            return own["id"]
        if self.step.server and not own:
            raise Skip(Scaling.MEMBER_GONE(server=self.step.resource_name))
        if own and (why_kept := self.why_kept(own)):
            raise Skip(Scaling.MEMBER_KEPT(server=own["name"], why=why_kept))
        if (running := self.count(members, "building", "active")) >= self.step.members:
            raise Skip(Scaling.ENOUGH_MEMBERS(service=self.step.service, members=running))
        return None

    def _is_subject(self, member: Document) -> bool:
        if self.step.server:
            return member["id"] == self.step.server
        has_token = member["metadata"].get(TOKEN_MARK) == self.step.token
        return has_token and self.membership.is_own(member)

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
