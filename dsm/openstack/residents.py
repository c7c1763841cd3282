"""Servers' records, completed with what Glance, Cinder and Placement know of them."""

import collections
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from dsm.core.errors import DsmError
from dsm.core.model.plan import Note
from dsm.core.model.records import Server
from dsm.core.pools import OWN_TRAITS
from dsm.core.reasons import Unread
from dsm.openstack.aggregates import Aggregates
from dsm.openstack.api import Document
from dsm.openstack.cache import ListCache
from dsm.openstack.cloud import Cloud, Volume
from dsm.openstack.flavors import flavor_of
from dsm.openstack.nodes import Node
from dsm.openstack.servers import HOST, as_server, image_properties, root_volume, volume_ids


class Residents:
    def __init__(
        self, cloud: Cloud, documents: Collection[Document], cache: ListCache | None = None
    ) -> None:
        self._placement, self._documents = cloud.placement, documents
        self._records = cache.records if cache else {}
        self._images = cloud.images.find({d["image"]["id"] for d in documents if d["image"]})
        self._volumes: dict[str, Volume] = {}
        wanted, cause = {volume for one in documents for volume in volume_ids(one)}, ""
        try:
            cinder = cloud.volumes
            self._volumes = cache.volumes(cinder, wanted) if cache else cinder.find(wanted)
        except DsmError as error:  # The servers without volumes can still be moved.
            cause = str(error)
        missing = wanted - self._volumes.keys()
        unread = sorted(one["id"] for one in documents if missing.intersection(volume_ids(one)))
        reason = Unread.VOLUMES_SET_ASIDE(servers=unread, error=cause)
        self.notes = [Note("Cinder", reason)] if unread else []

    def on(
        self, nodes: Mapping[str, Node], aggregates: Aggregates, shared_storage: bool
    ) -> list[Server]:
        """In the order of their ids."""
        rare_traits, by_host = _rare_traits(nodes), collections.defaultdict(list)
        for document in self._documents:
            by_host[document[HOST]].append(document)

        def record(document: Document, allocations: Mapping[str, Mapping[str, int]]) -> Server:
            host, volumes = document[HOST], [self._volumes.get(v) for v in volume_ids(document)]
            if root := root_volume(document, volumes):
                image = root.image
            else:
                image = self._images.get(document["image"]["id"]) if document["image"] else None
            rare, allocated = rare_traits.get(host, frozenset()), allocations.get(document["id"])
            facts = image, rare, shared_storage, volumes, allocated
            server = self._as_server(document, nodes.get(host), *facts)
            return aggregates.bind(server, flavor_of(document), image_properties(document, image))

        servers = []
        for host, documents in by_host.items():
            residents = [record(document, {}) for document in documents]
            # A call for each host is slow, so Placement is asked only where flavors mislead.
            if host in nodes and not _account_for_usage(residents, nodes[host]):
                allocations = self._allocations(nodes[host])
                residents = [record(document, allocations) for document in documents]
            servers += residents
        return sorted(servers, key=lambda server: server.id)

    def _as_server(self, document: Document, node: Node | None, *facts: Any) -> Server:
        """Made again only when something has changed, since most servers stay as they are."""
        # A record takes only its zone from the node, whose service changes with each heartbeat.
        sources = document, node and [node.service["zone"]], facts
        known = self._records.get(document["id"])
        if not known or known[0] != sources:
            known = self._records[document["id"]] = sources, as_server(document, node, *facts)
        return known[1]

    def _allocations(self, node: Node) -> dict[str, dict[str, int]]:
        nothing = dict.fromkeys(("VCPU", "PCPU", *node.provider.resources), 0)
        allocations = self._placement.allocations(node.uuid)
        return {consumer: nothing | amounts for consumer, amounts in allocations.items()}


def _account_for_usage(servers: Iterable[Server], node: Node) -> bool:
    allocations = [server.allocation for server in servers]
    return all(
        sum(one.get(name, 0) for one in allocations) == resource.used
        for name, resource in node.provider.resources.items()
    )


def _rare_traits(nodes: Mapping[str, Node]) -> dict[str, frozenset[str]]:
    """Of each host, those that some other host lacks."""
    traits = {host: node.provider.traits for host, node in nodes.items()}
    common = frozenset.intersection(*traits.values()) if traits else frozenset()
    marks = (OWN_TRAITS, "COMPUTE_STATUS_")
    return {
        host: frozenset(trait for trait in own - common if not trait.startswith(marks))
        for host, own in traits.items()
    }
