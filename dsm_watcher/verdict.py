"""Whether DSM may confirm a resize that its applier began and did not see through."""

from dsm.openstack.api import Document
from dsm.openstack.compute import Compute
from dsm.openstack.servers import HOST, STATE, is_running, why_untouchable

OPT_IN = "dsm:resize"  # Server metadata.


def has_opted_in(server: Document) -> bool:
    return server["metadata"].get(OPT_IN, "").strip().lower() == "true"


def awaits_verdict(server: Document) -> bool:
    return server[STATE] == "resized"


def why_unconfirmed(compute: Compute, server: Document) -> str | None:
    """Confirming deletes the old disk. It is too late to revert, which would delete the new one."""
    if not awaits_verdict(server):
        return f"it is {server['status']}"
    if why := why_untouchable(server):
        return why
    if not has_opted_in(server):
        return f"its metadata lacks {OPT_IN}=true"
    newest = next(iter(compute.migrations(instance_uuid=server["id"])), {})
    own = ("resize", compute.session.get_user_id())
    if (newest.get("migration_type"), newest.get("user_id")) != own:
        return "someone else began it"
    if server[HOST] in compute.down_hosts():
        return "its host is down"
    if not is_running(server):
        return "its guest is not running, and a revert would lose what it has written since"
    return None
