"""Server groups, and the scheduler hints that act like them, as `Group` records."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from dsm.core.errors import Unavailable
from dsm.core.model.records import Group
from dsm.openstack.api import Document, NotFound
from dsm.openstack.compute import Compute

HINT_POLICIES: dict[str, Any] = {"same_host": "affinity", "different_host": "anti-affinity"}


class Groups(NamedTuple):
    records: list[Group]
    unread: dict[str, list[str]]  # By group id, the members of a group that Nova cannot show.
    listed: bool  # Otherwise only groups that servers' hints name were found.


def read_groups(compute: Compute, servers: Mapping[str, Document], cell_is_down: bool) -> Groups:
    """One group that Nova cannot show, as with a member in a down cell, fails its whole list."""
    found, unread = None, {}
    if not cell_is_down:
        with contextlib.suppress(Unavailable):
            found = compute.server_groups()
    listed = found is not None
    if found is None:
        found = []
        for group_id, members in _members_by_hint(servers).items():
            try:
                found.append(compute.server_group(group_id))
            except NotFound:
                continue
            except Unavailable:
                unread[group_id] = members
    records = [as_group(group) for group in found if group["members"]]
    records += [group for server in servers.values() for group in hinted_groups(server, servers)]
    return Groups(records, unread, listed)


def as_group(document: Document) -> Group:
    limit = int(document["rules"].get("max_server_per_host", 1))
    members = tuple(sorted(document["members"]))
    return Group(policy=document["policy"], members=members, max_per_host=limit)


def hinted_groups(document: Document, servers: Mapping[str, Document]) -> Iterator[Group]:
    """Nova applies these hints to the moves of the server that has them, and to no other's."""
    carrier = document["id"]
    for hint, policy in HINT_POLICIES.items():
        if named := {one for one in hints_of(document).get(hint, ()) if one in servers} - {carrier}:
            yield Group(policy=policy, members=(carrier, *sorted(named)), carrier=carrier)


def hints_of(server: Document) -> Mapping[str, list[str]]:
    return server.get("scheduler_hints") or {}


def _members_by_hint(servers: Mapping[str, Document]) -> dict[str, list[str]]:
    members: dict[str, list[str]] = {}
    for server_id, server in servers.items():
        for group_id in hints_of(server).get("group", ())[:1]:
            members.setdefault(group_id, []).append(server_id)
    return members
