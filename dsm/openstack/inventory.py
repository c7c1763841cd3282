"""A live cloud as the records of a snapshot, read in bulk."""

import collections
import dataclasses
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from typing import Any

from msgspec.structs import replace

from dsm.core.load.samples import MAX_AGE
from dsm.core.model.activity import Pause
from dsm.core.model.flavor import Flavor
from dsm.core.model.plan import Note
from dsm.core.model.records import Group, Host, Migration, Server
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Usage
from dsm.core.reasons import Fixed, Unread
from dsm.openstack.aggregates import Aggregates
from dsm.openstack.api import Document
from dsm.openstack.blends import correct_for_migrations
from dsm.openstack.cache import ListCache
from dsm.openstack.cloud import Cloud
from dsm.openstack.compute import Compute, Services
from dsm.openstack.flavors import with_flavors
from dsm.openstack.groups import Groups, read_groups
from dsm.openstack.hosts import as_hosts
from dsm.openstack.migrations import as_migrations
from dsm.openstack.nodes import Node, read_nodes
from dsm.openstack.pause import read_pauses
from dsm.openstack.residents import Residents
from dsm.openstack.servers import HOST, failed_boot, set_aside
from dsm.telemetry.base import Telemetry, Window
from dsm.telemetry.cpusets import less_pinned_use

# The longest that a server or host can be in cooldown, and so how far back moves are read.
LOOKBACK = timedelta(hours=12)


@dataclasses.dataclass
class Inventory:
    """The records, and beside them what the APIs said, for whoever needs more."""

    hosts: list[Host]
    servers: list[Server]
    groups: list[Group]
    migrations: list[Migration]
    nodes: dict[str, Node]  # By host name.
    documents: dict[str, Document]  # Nova's, by server id.
    aggregates: Aggregates = dataclasses.field(default_factory=lambda: Aggregates({}))
    notes: list[Note] = dataclasses.field(default_factory=list)
    pauses: list[Pause] = dataclasses.field(default_factory=list)

    def snapshot(
        self, window: Window, host_use: Usage | None = None, server_use: Usage | None = None
    ) -> Snapshot:
        """Use that is not given is unmeasured."""
        return Snapshot(
            time=window.end,
            interval=window.interval,
            hosts=self.hosts,
            servers=self.servers,
            host_use=host_use or Usage.unmeasured(len(self.hosts)),
            server_use=server_use or Usage.unmeasured(len(self.servers)),
            groups=self.groups,
            migrations=self.migrations,
            failed_boots=[*filter(None, map(failed_boot, self.documents.values()))],
            notes=self.notes,
            pauses=self.pauses,
        )

    def measure(
        self, telemetry: Telemetry, window: Window, of_hosts: Window | None = None
    ) -> Snapshot:
        with ThreadPoolExecutor() as pool:
            reading_hosts = pool.submit(telemetry.host_use, self.hosts, of_hosts or window)
            server_use = telemetry.server_use(self.servers, window)
            # What a server holds now matters, and not what it held yesterday.
            resident = telemetry.resident(self.servers, window.last(MAX_AGE + 1))
        snapshot = self.snapshot(window, reading_hosts.result(), server_use)
        snapshot = dataclasses.replace(snapshot, resident=resident)
        return less_pinned_use(correct_for_migrations(snapshot) if telemetry.averaged else snapshot)

    def with_flavors(self, snapshot: Snapshot, compute: Compute) -> Snapshot:
        """Each with the aggregates that a new server of it is bound to."""
        snapshot = with_flavors(snapshot, self.documents, compute)
        flavors = [_bound(flavor, self.aggregates) for flavor in snapshot.flavors]
        return dataclasses.replace(snapshot, flavors=flavors)


def read_inventory(
    cloud: Cloud,
    settings: Any,
    hosts: Collection[str] | None = None,
    cache: ListCache | None = None,
) -> Inventory:
    """The whole cloud, sooner with a cache, or only the named hosts and the servers on them.

    `settings` is what `dsm.openstack.options.register` returns.
    """
    compute = cloud.compute
    services = compute.all_services()
    with ThreadPoolExecutor() as pool:
        reading_nodes = pool.submit(read_nodes, cloud, hosts, cache, services)
        reading_pauses = pool.submit(read_pauses, compute)
        reading_flavors = pool.submit(compute.flavors)
        if hosts is None:
            listed = cache.servers(services.shown) if cache else compute.servers()
        else:
            listed = [server for host in hosts for server in compute.servers(host=host)]
        moves = compute.migrations(datetime.now(timezone.utc) - LOOKBACK)
        nodes = reading_nodes.result()
        documents = {s["id"]: s for s in listed if s[HOST] in nodes or not s[HOST]}
        reading_groups = pool.submit(read_groups, compute, documents, bool(services.in_down_cells))
        aggregates = Aggregates(
            nodes,
            offered=(flavor.get("extra_specs", {}) for flavor in reading_flavors.result()),
            in_use=(server["flavor"].get("extra_specs", {}) for server in documents.values()),
        )
        residents = Residents(cloud, documents.values(), cache)
        servers = residents.on(nodes, aggregates, settings.shared_storage)
        groups = reading_groups.result()

    unread = {member for members in groups.unread.values() for member in members}
    servers = [set_aside(s, Fixed.GROUP_UNREAD()) if s.id in unread else s for s in servers]
    migrations = as_migrations(moves, documents)
    host_records = _less_servers(as_hosts(nodes, settings, aggregates), servers, migrations)
    notes = [
        *_unseen(compute, services, groups),
        *residents.notes,
        *_closed_aggregates(host_records, aggregates, settings),
    ]
    if hosts is None and (left_out := sorted(services.shown.keys() - nodes.keys())):
        notes.append(Note("hosts", Unread.HOSTS_LEFT_OUT(hosts=left_out)))
    records = host_records, servers, groups.records, migrations
    return Inventory(*records, nodes, documents, aggregates, notes, reading_pauses.result())


def read_server(cloud: Cloud, document: Document) -> Server:
    """One server's record as it is now, without where it may run."""
    nodes = read_nodes(cloud, [document[HOST]]) if document[HOST] else {}
    (server,) = Residents(cloud, [document]).on(nodes, Aggregates({}), shared_storage=False)
    return server


def _bound(flavor: Flavor, aggregates: Aggregates) -> Flavor:
    new = aggregates.bind(flavor.as_server(), flavor, {})
    return replace(flavor, member_of=new.member_of, forbidden_aggregates=new.forbidden_aggregates)


def _unseen(compute: Compute, services: Services, groups: Groups) -> Iterator[Note]:
    if services.in_down_cells:
        yield Note("Nova", Unread.CELL_DOWN(hosts=services.in_down_cells))
    if not compute.shows_hints:
        yield Note("Nova", Unread.NO_HINTS(microversion=compute.microversion))
        if not groups.listed:
            yield Note("Nova", Unread.NO_GROUPS())
    for group_id, members in sorted(groups.unread.items()):
        yield Note(group_id, Unread.GROUP_SET_ASIDE(servers=sorted(members)))


def _closed_aggregates(hosts: list[Host], aggregates: Aggregates, settings: Any) -> Iterator[Note]:
    sizes = collections.Counter(name for host in hosts for name in host.aggregates)
    for name, size in sorted(sizes.items()):
        if size < len(hosts) and (key := aggregates.unknown_key(name, settings)):
            yield Note(name, Unread.UNKNOWN_AGGREGATE_KEY(key=key))


def _less_servers(
    hosts: list[Host], servers: list[Server], migrations: Iterable[Migration]
) -> list[Host]:
    """Leave as held only the allocations that no server, resident or arriving, accounts for."""
    arriving = {move.server: move.destination for move in migrations if move.status == "running"}
    owned: dict[str | None, Any] = collections.defaultdict(collections.Counter)
    for server in servers:
        for name in {server.host, arriving.get(server.id)} - {None}:
            owned[name].update(server.allocation)
    return [_less(host, owned[host.name]) for host in hosts]


def _less(host: Host, owned: Mapping[str, float]) -> Host:
    def rest(name: str, allocated: float) -> float:
        return max(allocated - owned.get(name, 0), 0)

    return replace(
        host,
        held_vcpus=rest("VCPU", host.held_vcpus),
        held_memory_mb=rest("MEMORY_MB", host.held_memory_mb),
        held_disk_gb=rest("DISK_GB", host.held_disk_gb),
        held_resources={name: rest(name, used) for name, used in host.held_resources.items()},
    )
