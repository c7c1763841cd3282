"""What starting and stopping a member have in common."""

import contextlib
import functools

from oslo_concurrency import lockutils

from dsm.core.errors import DsmError
from dsm.core.reasons import Reason, Scaling
from dsm.openstack.api import Document, NotFound
from dsm.openstack.inventory import read_server
from dsm.openstack.scaling.definition import Definition
from dsm.openstack.scaling.membership import BUILD_LIMIT_S, Membership
from dsm.openstack.servers import HOST, STATE, TASK
from dsm_watcher.actions.base import Action, Input, wait_for


class MemberInput(Input, kw_only=True, frozen=True):
    service: str
    definition: Definition
    members: int  # How many the whole plan leaves. No step goes past that, if plans overlap.


class MemberAction(Action):
    step: MemberInput

    @functools.cached_property
    def membership(self) -> Membership:
        return Membership(self.cloud.compute, self.step.definition)

    def why_kept(self, server: Document) -> Reason | None:
        pooled = self.step.definition.template is None
        why_not_shelved = read_server(self.cloud, server).why_kept if pooled else None
        return self.membership.why_kept(server, why_not_shelved)

    def turn(self) -> contextlib.AbstractContextManager[object]:
        """Held from counting the members until Nova has accepted a change to them."""
        return lockutils.lock(f"dsm-{self.step.definition.project}-{self.step.service}")

    def count(self, members: list[Document], *statuses: str) -> int:
        down = self.cloud.compute.down_hosts()
        return sum(self.membership.status(m) in statuses and m[HOST] not in down for m in members)

    def settle(self, server_id: str) -> Document:
        """Wait until Nova is done with the server, or else return it as it stands."""

        def at_rest() -> Document | None:
            server = self.cloud.compute.server(server_id)
            return None if server[TASK] or server[STATE] == "building" else server

        return wait_for(at_rest, BUILD_LIMIT_S) or self.cloud.compute.server(server_id)

    def offload(self, server: Document) -> Document:
        """Nova may be set to leave a shelved server on its host, where it still takes room."""
        if server[STATE] != "shelved" or server[TASK]:
            return server
        self.cloud.compute.act(server["id"], "shelveOffload")
        return self.settle(server["id"])

    def delete(self, server: Document) -> None:
        if why_kept := self.why_kept(server):
            raise DsmError(Scaling.MEMBER_KEPT(server=server["name"], why=why_kept))
        with contextlib.suppress(NotFound):
            self.cloud.compute.delete(f"/servers/{server['id']}")
            server = self.settle(server["id"])
            # Nova may show a server as deleted just before it goes, or keep it for a restore.
            if server[STATE] not in ("deleted", "soft-delete"):
                raise DsmError(Scaling.NOT_DELETED(server=server["name"], words=fault_of(server)))


def fault_of(server: Document) -> str:
    return server.get("fault", {}).get("message") or f"It is {server[TASK] or server[STATE]}."
