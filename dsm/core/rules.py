"""What Nova allows: allocations, zones, traits, cells, aggregates and server groups."""

import collections
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dsm.core.model.records import Group, Host, Server
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats, Indexes, Mask

ROUNDING = 1e-7
_SIZES = ("vCPUs", "memory", "disk")


class _Kind(NamedTuple):
    """What tells hosts apart for good. A cloud has few kinds, however many hosts it has."""

    zone: str | None
    traits: frozenset[str]
    cell: str | None
    aggregates: frozenset[str]
    cpu_features: frozenset[str]

    @classmethod
    def of(cls, host: Host) -> "_Kind":
        return cls(host.zone, host.traits, host.cell, host.aggregates, host.cpu_features)


class Rules:
    """The cloud's allocations, with the claims of a plan in the making.

    A server that leaves frees nothing. So no step relies on another for its room, and a plan
    stays legal in any order and whichever steps fail.

    A server need not be in the snapshot: one that is yet to be created has no host.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        hosts = snapshot.hosts
        self.all_hosts: Indexes = np.arange(len(hosts))
        self.in_service: Mask = np.array(
            [h.enabled and h.up and not h.excluded for h in hosts], bool
        )
        # Rows are vCPUs, MB and GB.
        self.sizes = snapshot.server_sizes
        self.capacity = np.array([host.capacity for host in hosts], float).reshape(-1, 3).T.copy()
        held = np.array([(h.held_vcpus, h.held_memory_mb, h.held_disk_gb) for h in hosts], float)
        self.held = held.reshape(-1, 3).T.copy()
        self.free = self.capacity - self.held - [snapshot.sum_by_host(row) for row in self.sizes]
        self._largest = (
            np.array([(h.cpus, h.memory_mb, np.inf) for h in hosts]).reshape(-1, 3).T.copy()
        )

        kinds: dict[_Kind, int] = {}
        self._kind = [kinds.setdefault(_Kind.of(host), len(kinds)) for host in hosts]
        self._kinds = list(kinds)
        self._confinements: dict[tuple[object, ...], Mask] = {}

        self._groups: dict[str, list[Group]] = collections.defaultdict(list)
        for group in snapshot.groups:
            for member in set(group.members):
                self._groups[member].append(group)

        self._claims: dict[str, list[int]] = collections.defaultdict(list)
        self.migrating = {move.server for move in snapshot.migrations if move.status == "running"}
        self.arrivals = sorted(set(self._running_arrivals()))  # Server and destination.
        for server, host in self.arrivals:
            self.claim(snapshot.servers[server], host)

    def why_fixed(self, server: Server) -> str | None:
        """Why the server cannot be live-migrated at all, if it cannot."""
        if server.host is None:
            return "it is on no host"
        if not server.movable:
            return server.why_fixed or "it is marked immovable"
        if server.state != "active":
            return f"it is {server.state}"
        if server.id in self.migrating:
            return "it is being migrated"
        host = self._snapshot.hosts[self._snapshot.host_index[server.host]]
        if not host.up:
            return "its host is down"
        return "its host is out of scope" if host.excluded else None

    def is_tied(self, server: Server) -> bool:
        """Whether it shares its host with another member of an affinity group."""
        return any(
            self._company(server, group)[self._snapshot.host_index[server.host]]
            for group in self.groups(server)
            if group.policy == "affinity" and server.host
        )

    def allows(self, server: Server, hosts: Indexes) -> Mask:
        """Which of `hosts` would take the server, supposing that they are in service."""
        allowed = self.confinement(server)[hosts] & ~self._lacks_room(server, hosts).any(axis=0)
        for _, refused in self._group_refusals(server, hosts):
            allowed &= ~refused
        if server.host is not None:
            allowed &= hosts != self._snapshot.host_index[server.host]
        return allowed

    def refusals(self, server: Server, host: int) -> list[str]:
        """Every reason for which the host would not take the server now."""
        record, hosts = self._snapshot.hosts[host], np.array([host])
        checks = {
            "the server is already there": record.name == server.host,
            "it is parked" if record.parked else "it is disabled": not record.enabled,
            "it is down": not record.up,
            "it is out of scope": record.excluded,
        }
        for size, lacking in zip(_SIZES, self._lacks_room(server, hosts), strict=True):
            checks[f"it has no room to allocate the {size}"] = lacking[0]
        return [
            *(reason for reason, refused in checks.items() if refused),
            *self._mismatches(server, self._kinds[self._kind[host]]),
            *(reason for reason, refused in self._group_refusals(server, hosts) if refused[0]),
        ]

    def confinement(self, server: Server) -> Mask:
        """The hosts that the server could ever run on. Like servers share one array."""
        key = (server.zone, server.required_traits, server.forbidden_traits, self._origin(server))
        if key not in self._confinements:
            suits = [not any(self._mismatches(server, kind)) for kind in self._kinds]
            self._confinements[key] = np.array(suits, bool)[self._kind]
        return self._confinements[key]

    def groups(self, server: Server) -> list[Group]:
        return self._groups.get(server.id, [])

    def preference(self, server: Server, hosts: Indexes) -> Floats:
        """How well each host suits the server's soft groups. Higher is better."""
        score = np.zeros(len(hosts))
        for group in self.groups(server):
            if group.policy.startswith("soft"):
                sign = 1 if group.policy == "soft-affinity" else -1
                score += sign * self._company(server, group)[hosts]
        return score

    def claim(self, server: Server, host: int) -> None:
        self.free[:, host] -= server.size
        self._claims[server.id].append(host)

    def unclaim(self, server: Server, host: int) -> None:
        self.free[:, host] += server.size
        self._claims[server.id].remove(host)

    def _running_arrivals(self) -> Iterator[tuple[int, int]]:
        snapshot = self._snapshot
        for move in snapshot.migrations:
            if move.status == "running":
                server = snapshot.server_index.get(move.server)
                host = snapshot.host_index.get(move.destination or "")
                if server is not None and host is not None and snapshot.placement[server] != host:
                    yield server, host

    def _lacks_room(self, server: Server, hosts: Indexes) -> Mask:
        room = np.minimum(self.free.take(hosts, axis=1), self._largest.take(hosts, axis=1))
        size = np.array(server.size)[:, None]
        # Placement does not look at a resource that the server does not ask for.
        return size > np.maximum(room, 0) + ROUNDING

    def _origin(self, server: Server) -> int | None:
        return None if server.host is None else self._kind[self._snapshot.host_index[server.host]]

    def _mismatches(self, server: Server, target: _Kind) -> Iterator[str]:
        if server.zone not in (None, target.zone):
            yield f"it is not in zone {server.zone}"
        if lacking := server.required_traits - target.traits:
            yield f"it lacks trait {min(lacking)}"
        if forbidden := server.forbidden_traits & target.traits:
            yield f"it has forbidden trait {min(forbidden)}"
        if (origin := self._origin(server)) is not None:
            source = self._kinds[origin]
            if source.cell != target.cell:
                yield "it is in another cell"
            if source.aggregates != target.aggregates:
                yield "it is in other aggregates"
            if lacking := source.cpu_features - target.cpu_features:
                yield f"its CPU lacks {min(lacking)}"

    def _group_refusals(self, server: Server, hosts: Indexes) -> Iterator[tuple[str, Mask]]:
        for group in self.groups(server):
            if group.policy == "affinity":
                company = self._company(server, group)
                yield "it would break an affinity group", company[hosts] < company.sum()
            elif group.policy == "anti-affinity":
                crowded = self._company(server, group)[hosts] >= group.max_per_host
                yield "it would break an anti-affinity group", crowded

    def _company(self, server: Server, group: Group) -> Indexes:
        """How many other members each host may be holding at some point in the plan."""
        snapshot, where = self._snapshot, []
        for member in set(group.members) - {server.id}:
            where += self._claims.get(member, [])
            index = snapshot.server_index.get(member)
            if index is not None and snapshot.placement[index] >= 0:
                where.append(snapshot.placement[index])
        return np.bincount(np.array(where, np.intp), minlength=len(snapshot.hosts))
