"""May the user see and do what DSM needs?"""

from collections.abc import Iterator

from keystoneauth1.exceptions import ClientException
from keystoneauth1.session import Session

from dsm.cli.checks.finding import Finding
from dsm.core.errors import Unavailable
from dsm.openstack.inventory import Inventory


def check_roles(session: Session) -> Iterator[Finding]:
    """The right to migrate cannot be tried without migrating, so this goes by Nova's defaults."""
    try:
        token = session.auth.get_access(session)  # type: ignore[union-attr]
    except ClientException as error:
        raise Unavailable(f"Keystone gives no token: {error}") from None
    if "admin" in token.role_names and token.project_scoped:
        yield Finding("ok", "permissions", f"{token.username} is an administrator.")
    else:
        yield Finding(
            "problem",
            "permissions",
            f"{token.username} has no admin role in a project, so Nova will not let it migrate "
            "servers or disable hosts.",
            f"openstack role add --user {token.user_id} --project {token.project_id or 'PROJECT'} "
            "admin",
        )


def check_visibility(inventory: Inventory) -> Finding:
    hosts, servers = len(inventory.hosts), len(inventory.servers)
    if not hosts:
        text = "Nova and Placement show no compute host."
        return Finding("problem", "inventory", text, "Check the region, and that hosts are mapped.")
    if any("extra_specs" not in server["flavor"] for server in inventory.documents.values()):
        return Finding(
            "problem",
            "inventory",
            "Nova's policy hides the servers' extra specs, so DSM moves none of them.",
            "Allow this user os_compute_api:os-flavor-extra-specs:index.",
        )
    return Finding("ok", "inventory", f"Nova shows {hosts:,} hosts and {servers:,} servers.")
