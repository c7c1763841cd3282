"""Which servers are a service's members, how each stands, and what DSM may do to it."""

from datetime import datetime, timezone

from dsm.core.strategies.scale.members import POOLED
from dsm.openstack.api import Document, parse_time
from dsm.openstack.compute import Compute
from dsm.openstack.flavors import has_persistent_memory
from dsm.openstack.scaling.definition import Definition
from dsm.openstack.servers import STATE, TASK, why_untouchable

# The keys of the metadata that DSM puts on a server that it creates.
SERVICE_MARK, TOKEN_MARK = "dsm:service", "dsm:token"
STOP_TAG = "dsm:stopping"  # Not metadata, which Nova will not change while it stops a server.
SHELVED = ("shelved", POOLED)
BUILD_LIMIT_S = 1800

_LAUNCHED = "OS-SRV-USG:launched_at"
_LEAVING = ("deleting", "soft-deleting", "shelving", "powering-off")  # As task states begin.


class Roster:
    def __init__(self, compute: Compute, service: Definition) -> None:
        self.compute, self.service = compute, service

    def members(self) -> list[Document]:
        service = self.service
        members = [
            server
            for server in self.compute.servers(project_id=service.project, tags=service.tag)
            # Nova drops a filter that its policy forbids, without a word.
            if server["tenant_id"] == service.project
            and (service.tag is None or service.tag in server["tags"])
            and service.metadata.items() <= server["metadata"].items()
            # A service with a template could never shelve such a server again.
            and not (service.template and server[STATE] in SHELVED and not server[TASK])
        ]
        if not service.server_group:
            return members
        group = self.compute.get(f"/os-server-groups/{service.server_group}")["server_group"]
        return [server for server in members if server["id"] in group["members"]]

    def standing(self, server: Document) -> str:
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

    def is_spent(self, server: Document) -> bool:
        """Whether it failed to build, or DSM shut it down in order to delete it."""
        standing = self.standing(server)
        if standing == "stopped":
            return STOP_TAG in server["tags"]
        return standing in ("error", "stuck") and not server[_LAUNCHED]

    def is_own(self, server: Document) -> bool:
        """Any user of the project can copy DSM's mark, but not the user that Nova records."""
        return (
            server["metadata"].get(SERVICE_MARK) == self.service.name
            and server["user_id"] == self.compute.session.get_user_id()
        )

    def why_kept(self, server: Document) -> str | None:
        """Why DSM may neither start nor stop the member, if it may not."""
        if self.service.template:
            if not self.is_own(server):
                return "DSM did not create it for this service"
        elif server["flavor"]["ephemeral"]:
            return "shelving would lose its ephemeral disk"
        elif has_persistent_memory(server):
            return "shelving would wipe its persistent memory"
        elif self.is_spent(server):
            return "it cannot be shelved"
        # A build that is stuck has a task for ever. Nova lets an administrator past a lock.
        return why_untouchable({**server, TASK: None} if self.is_spent(server) else server)


def _age_s(moment: str | None) -> float:
    if moment is None:
        return float("inf")
    return (datetime.now(timezone.utc) - parse_time(moment)).total_seconds()
