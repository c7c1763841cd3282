"""Which servers are a service's members, the status of each, and what DSM may do to it."""

from collections.abc import Iterable
from datetime import datetime, timezone

from dsm.core.reasons import Reason, Scaling
from dsm.core.strategies.scale.members import POOLED
from dsm.openstack.api import Document, parse_time
from dsm.openstack.compute import Compute
from dsm.openstack.groups import hints_of
from dsm.openstack.scaling.definition import Definition
from dsm.openstack.servers import STATE, TASK, why_untouchable

# The keys of the metadata that DSM puts on a server that it creates.
SERVICE_MARK, TOKEN_MARK = "dsm:service", "dsm:token"
SERVICE_HINT = "dsm_service"  # A scheduler hint, since nobody can change one afterwards.
STOP_TAG = "dsm:stopping"  # Not metadata, which Nova will not change while it stops a server.
SHELVED = ("shelved", POOLED)
BUILD_LIMIT_S = 1800

_LAUNCHED = "OS-SRV-USG:launched_at"
_LEAVING = ("deleting", "soft-deleting", "shelving", "powering-off")  # As task states begin.


class Membership:
    def __init__(self, compute: Compute, service: Definition) -> None:
        self.compute, self.service = compute, service

    def members(self, among: Iterable[Document] | None = None) -> list[Document]:
        """Those that match, and those that DSM created, whatever was done to their tags since."""
        service = self.service
        members = [
            server
            for server in (self._candidates() if among is None else among)
            # Nova drops a filter that its policy forbids, without a word.
            if server["tenant_id"] == service.project
            and (self._matches(server) or (service.template and self._was_created(server)))
            # A service with a template could never shelve such a server again.
            and not (service.template and server[STATE] in SHELVED and not server[TASK])
        ]
        if not service.server_group:
            return members
        group = self.compute.server_group(service.server_group)
        return [server for server in members if server["id"] in group["members"]]

    def status(self, server: Document) -> str:
        """Its state as the core means it: `building` until it serves, `active` while it does."""
        state, task = server[STATE], server[TASK] or ""
        if task.startswith(_LEAVING):
            return "leaving"
        if state in SHELVED and not task:
            return POOLED
        if state in ("building", *SHELVED):
            return "building" if _age_s(server["updated"]) < BUILD_LIMIT_S else "stuck"
        # Nova renews the launch time when it unshelves a server.
        if state == "active" and _age_s(server[_LAUNCHED]) < self.service.boot_time:
            return "building"
        return state

    def awaits_deletion(self, server: Document) -> bool:
        """Whether it failed to build, or DSM shut it down in order to delete it."""
        status = self.status(server)
        if status == "stopped":
            return STOP_TAG in server["tags"]
        return status in ("error", "stuck") and not server[_LAUNCHED]

    def is_own(self, server: Document) -> bool:
        """Whether DSM created it, and its project has left the mark that allows deleting it."""
        marked = server["metadata"].get(SERVICE_MARK) == self.service.name
        return marked and self._was_created(server)

    def why_kept(self, server: Document, why_not_shelved: Reason | None = None) -> Reason | None:
        """Why DSM may neither start nor stop the member. The second is its record's `why_kept`."""
        left_over = self.awaits_deletion(server)
        if self.service.template:
            if not self.is_own(server):
                return Scaling.NOT_CREATED_BY_DSM()
        elif server["flavor"]["ephemeral"]:
            return Scaling.SHELVING_LOSES_DISK()
        elif why_not_shelved or left_over:
            return why_not_shelved or Scaling.NOT_SHELVABLE()
        # A build that is stuck has a task for ever. Nova lets an administrator past a lock.
        return why_untouchable({**server, TASK: None} if left_over else server)

    def _candidates(self) -> Iterable[Document]:
        compute, service = self.compute, self.service
        listed = compute.servers(project_id=service.project, tags=service.tag)
        if service.template and service.tag:
            user = compute.session.get_user_id()
            listed += compute.servers(project_id=service.project, user_id=user)
        return {server["id"]: server for server in listed}.values()

    def _matches(self, server: Document) -> bool:
        tag, metadata = self.service.tag, self.service.metadata
        return (not tag or tag in server["tags"]) and metadata.items() <= server["metadata"].items()

    def _was_created(self, server: Document) -> bool:
        """Any user of the project can copy DSM's marks, but not the user that Nova records."""
        hints = hints_of(server).get(SERVICE_HINT)
        name = hints[0] if hints else server["metadata"].get(SERVICE_MARK)
        return name == self.service.name and server["user_id"] == self.compute.session.get_user_id()


def _age_s(moment: str | None) -> float:
    if moment is None:
        return float("inf")
    return (datetime.now(timezone.utc) - parse_time(moment)).total_seconds()
