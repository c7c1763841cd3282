"""A live cloud as the records of a snapshot, read in bulk."""

import dataclasses
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from typing import Any

import msgspec
import numpy as np

from dsm.core.model.records import Group, Host, Migration, Server
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Usage
from dsm.openstack.api import Document
from dsm.openstack.blends import correct_for_migrations
from dsm.openstack.cloud import Cloud
from dsm.openstack.flavors import with_flavors
from dsm.openstack.hosts import Node, as_hosts, read_nodes
from dsm.openstack.migrations import as_migrations
from dsm.openstack.mirror import Mirror
from dsm.openstack.servers import HOST, as_group, as_server, hinted_groups
from dsm.telemetry.base import Telemetry, Window
from dsm.telemetry.cpusets import less_pinned_use

# The longest that a server or host can be told to rest, and so the least that is remembered.
MEMORY = timedelta(hours=12)
RESIDENT_S = 3600  # What a server holds now matters, and not what it held yesterday.
OWN_TRAITS = "CUSTOM_DSM_"  # Marks that DSM leaves on providers, which no server asks for.


@dataclasses.dataclass
class Inventory:
    """The records, and beside them what the APIs said, for whoever needs more."""

    hosts: list[Host]
    servers: list[Server]
    groups: list[Group]
    migrations: list[Migration]
    nodes: dict[str, Node]  # By host name.
    documents: dict[str, Document]  # Nova's, by server id.

    def snapshot(self, window: Window, host_use: Usage, server_use: Usage) -> Snapshot:
        return Snapshot(
            time=window.end,
            interval=window.interval,
            hosts=self.hosts,
            servers=self.servers,
            host_use=host_use,
            server_use=server_use,
            groups=self.groups,
            migrations=self.migrations,
        )

    def measure(self, telemetry: Telemetry, window: Window) -> Snapshot:
        host_use = telemetry.host_use(self.hosts, window)
        snapshot = self.snapshot(window, host_use, telemetry.server_use(self.servers, window))
        resident = telemetry.resident(self.servers, window.last(RESIDENT_S))
        snapshot = dataclasses.replace(snapshot, resident=resident)
        snapshot = less_pinned_use(snapshot)
        return correct_for_migrations(snapshot) if telemetry.averaged else snapshot


def take_snapshot(cloud: Cloud, telemetry: Telemetry, window: Window, settings: Any) -> Snapshot:
    """All that a strategy could ask for, with the window moved up to when the cloud was read.

    `settings` is what `dsm.openstack.options.register` returns.
    """
    inventory = read_inventory(cloud, settings)
    snapshot = inventory.measure(telemetry, window._replace(end=datetime.now(timezone.utc)))
    return with_flavors(snapshot, inventory.documents, cloud.compute)


def read_inventory(
    cloud: Cloud, settings: Any, hosts: Collection[str] | None = None, mirror: Mirror | None = None
) -> Inventory:
    """The whole cloud, sooner with a mirror, or only the named hosts and the servers on them."""
    compute = cloud.compute
    with ThreadPoolExecutor() as pool:
        reading_nodes = pool.submit(read_nodes, cloud, hosts, mirror)
        reading_groups = pool.submit(compute.server_groups)
        if hosts is None:
            listed = (mirror or compute).servers()
        else:
            listed = [server for host in hosts for server in compute.servers(host=host)]
        moves = compute.migrations(datetime.now(timezone.utc) - MEMORY)
        images = cloud.images.find({server["image"]["id"] for server in listed if server["image"]})
        nodes, groups = reading_nodes.result(), reading_groups.result()

    documents = {s["id"]: s for s in listed if s[HOST] in nodes or not s[HOST]}
    host_records = as_hosts(nodes, settings)
    rare_traits = _rare_traits(host_records)
    servers = [
        as_server(
            document,
            nodes.get(document[HOST]),
            images.get(document["image"]["id"]) if document["image"] else None,
            rare_traits.get(document[HOST], frozenset()),
            settings.shared_storage,
        )
        for _, document in sorted(documents.items())
    ]
    migrations = as_migrations(moves, documents)
    return Inventory(
        hosts=_less_servers(host_records, servers, migrations),
        servers=servers,
        groups=[
            *(as_group(group) for group in groups if group["members"]),
            *(group for document in documents.values() for group in hinted_groups(document)),
        ],
        migrations=migrations,
        nodes=nodes,
        documents=documents,
    )


def _rare_traits(hosts: list[Host]) -> dict[str, frozenset[str]]:
    common = frozenset.intersection(*(host.traits for host in hosts)) if hosts else frozenset()
    return {
        host.name: frozenset(t for t in host.traits - common if not t.startswith(OWN_TRAITS))
        for host in hosts
    }


def _less_servers(
    hosts: list[Host], servers: list[Server], migrations: Iterable[Migration]
) -> list[Host]:
    """Leave as held only the allocations that no server, resident or arriving, accounts for."""
    arriving = {move.server: move.destination for move in migrations if move.status == "running"}
    sizes: dict[str | None, list[tuple[float, ...]]] = {host.name: [(0, 0, 0)] for host in hosts}
    for server in servers:
        for name in {server.host, arriving.get(server.id)} & sizes.keys():
            sizes[name].append(server.size)
    settled = []
    for host in hosts:
        allocated = (host.held_vcpus, host.held_memory_mb, host.held_disk_gb)
        vcpus, mb, gb = np.maximum(allocated - np.sum(sizes[host.name], axis=0), 0).tolist()
        settled.append(
            msgspec.structs.replace(host, held_vcpus=vcpus, held_memory_mb=mb, held_disk_gb=gb)
        )
    return settled
