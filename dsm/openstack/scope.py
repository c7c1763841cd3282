"""An audit's scope, applied to DSM's own inventory instead of Watcher's model."""

import collections
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from dsm.core.reasons import Fixed
from dsm.openstack.api import Document
from dsm.openstack.inventory import Inventory
from dsm.openstack.nodes import Node
from dsm.openstack.servers import set_aside

OUT_OF_SCOPE = Fixed.OUTSIDE_SCOPE()


class Scope:
    """The `compute` part of a scope, as Watcher's manual describes it."""

    def __init__(self, scope: Iterable[Document] | None) -> None:
        self._chosen = _merged(rule for part in scope or () for rule in part.get("compute", ()))
        self._excluded = _merged(self._chosen.pop("exclude", ()))
        self._servers = {item.get("uuid") for item in self._excluded.get("instances", ())}
        self._projects = {item.get("uuid") for item in self._excluded.get("projects", ())}

    def apply(self, inventory: Inventory) -> None:
        """What is outside stays in the inventory, since it still takes room and binds groups."""
        inventory.hosts = [
            host if self.has_host(inventory.nodes[host.name]) else replace(host, excluded=True)
            for host in inventory.hosts
        ]
        inventory.servers = [
            server
            if self.has_server(inventory.documents[server.id])
            else set_aside(server, OUT_OF_SCOPE)
            for server in inventory.servers
        ]

    def has_host(self, node: Node) -> bool:
        return (not self._chosen or _names(self._chosen, node)) and not _names(self._excluded, node)

    def has_server(self, server: Document) -> bool:
        tagged = any(
            key in server["metadata"] and server["metadata"][key].lower() == str(value).lower()
            for metadata in self._excluded.get("instance_metadata", ())
            for key, value in metadata.items()
        )
        return not (
            tagged or server["id"] in self._servers or server["tenant_id"] in self._projects
        )


def _merged(rules: Iterable[Mapping[str, Any]]) -> dict[str, list[Document]]:
    merged: dict[str, list[Document]] = collections.defaultdict(list)
    for rule in rules:
        for kind, items in rule.items():
            merged[kind] += items
    return dict(merged)


def _names(rules: Mapping[str, list[Document]], node: Node) -> bool:
    """Whether any rule names the host, its zone or one of its aggregates."""
    known_as = {
        "compute_nodes": [
            {"name": node.host},
            {"name": node.hypervisor["hypervisor_hostname"]},
        ],
        "availability_zones": [{"name": node.service["zone"]}],
        "host_aggregates": node.aggregates,
    }
    return any(
        value in ("*", identity.get(key))
        for kind, identities in known_as.items()
        for rule in rules.get(kind, ())
        for key, value in rule.items()
        for identity in identities
    )
