"""Who is on which host, what room is left, and where else Nova would let a server go."""

import collections
import contextlib
import dataclasses
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import numpy as np

from dsm.core import groups
from dsm.core.constraints import Constraints
from dsm.core.model.records import Group, Server
from dsm.core.model.resources import ROUNDING, Resources
from dsm.core.model.service import Service
from dsm.core.model.snapshot import NO_HOST, Snapshot
from dsm.core.model.usage import Floats, Indexes, Mask
from dsm.core.reasons import Reason, Rule


class Change(msgspec.Struct, gc=False):
    """An item's earlier value. A large plan makes so many that tracking them would slow it."""

    container: Any
    key: Any
    value: Any

    def undo(self) -> "Change":
        """Returns the change that would undo that in turn."""
        present = self.container[self.key]
        present = present.copy() if isinstance(present, np.ndarray) else present
        self.container[self.key] = self.value
        return Change(self.container, self.key, present)


@dataclasses.dataclass
class Trial:
    committed: bool = False

    def commit(self) -> None:
        self.committed = True


class Allocations:
    """Hosts go by their index in the snapshot. A server that is yet to be created has no host."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.resources, self.constraints = Resources(snapshot), Constraints(snapshot)
        self.all_hosts: Indexes = np.arange(len(snapshot.hosts))
        self.placement = snapshot.placement.copy()
        allocated = self.resources.held + [snapshot.sum_by_host(r) for r in self.resources.demand]
        self.free: Floats = self.resources.capacity - allocated  # By class and host.
        residents: list[list[int]] = [[] for _ in range(len(snapshot.hosts) + 1)]
        for server, host in enumerate(self.placement.tolist()):
            residents[host].append(server)
        self.residents = [tuple(servers) for servers in residents[:NO_HOST]]

        self._groups: dict[str, list[Group]] = collections.defaultdict(list)
        for group in snapshot.groups:
            for member in [group.carrier] if group.carrier else set(group.members):
                self._groups[member].append(group)
        self._services = {member: one for one in snapshot.services for member in one.members}
        self._claims: dict[str, tuple[int, ...]] = collections.defaultdict(tuple)
        self._journal: list[Change] = []

        running = [move for move in snapshot.migrations if move.status == "running"]
        self.migrating = {move.server for move in running}
        self.arrivals = sorted(  # Server and destination of each running move.
            {
                (mover, target)
                for move in running
                if (mover := snapshot.server_index.get(move.server)) is not None
                and (target := snapshot.host_index.get(move.destination or "")) is not None
                and self.placement[mover] != target
            }
        )
        for server, host in self.arrivals:
            self.claim(snapshot.servers[server], host)

    def allowed(self, server: Server, hosts: Indexes) -> Mask:
        """Which of `hosts` would take the server, supposing that they are in service."""
        return self.suits(server, hosts) & self.has_room(self.demand(server), hosts)

    def suits(self, server: Server, hosts: Indexes) -> Mask:
        """Likewise, if they had the room."""
        suits = (hosts != self.host_of(server)) & self._is_eligible(server, hosts)
        for _, refused in self._group_refusals(server, hosts):
            suits &= ~refused
        return suits

    def could_hold(self, server: Server, hosts: Indexes) -> Mask:
        """Likewise, if they were empty."""
        largest = self._largest.take(hosts, axis=0)
        return (largest >= self.demand(server)).all(axis=1) & self._is_eligible(server, hosts)

    def slots(self, server: Server, hosts: Indexes) -> Floats:
        """How many new servers like this one each host has room for."""
        counts = self.count_slots(self.demand(server)[:, None], hosts)[0]
        return counts * self.could_hold(server, hosts)

    def count_slots(self, sizes: Floats, hosts: Indexes) -> Floats:
        """By size and host, how many such servers fit, whatever their other needs."""
        slots = np.full((sizes.shape[1], len(hosts)), 1e6)
        for wanted, free, largest in zip(sizes, self.free, self.resources.max_unit, strict=True):
            if (asks := wanted > ROUNDING).any():
                amounts = wanted[asks, None]
                fit = np.floor(free[hosts] / amounts + ROUNDING) * (amounts <= largest[hosts])
                slots[asks] = np.minimum(slots[asks], fit)
        return slots.clip(0)

    def has_room(self, demand: Floats, hosts: Indexes) -> Mask:
        return np.logical_not(self._lacks_room(demand, hosts).any(axis=0))

    def refusals(self, server: Server, host: int) -> list[Reason]:
        """Every reason for which `allowed` is false."""
        if host == self.host_of(server):
            return [Rule.ALREADY_THERE()]
        hosts, demand = np.array([host]), self.demand(server)
        *names, _ = self.resources.classes
        names.append(", ".join(sorted(server.resources.keys() - names)))
        room = np.minimum(self.free[:, host], self.resources.max_unit[:, host]).clip(0)
        return [
            *(
                Rule.NO_ROOM(resource=names[row], short=float(short))
                for row in np.flatnonzero(self._lacks_room(demand, hosts))
                for short in [demand[row] - room[row]]
            ),
            *self.constraints.refusals(server, host),
            *(reason for reason, refused in self._group_refusals(server, hosts) if refused[0]),
        ]

    def preference(self, server: Server, hosts: Indexes) -> Floats:
        """How well each host suits the server's soft groups. Higher is better."""
        score = np.zeros(len(hosts))
        for group in self.groups(server):
            score += groups.preference(group, self.others(server, group.members), hosts)
        return score

    def groups(self, server: Server) -> list[Group]:
        return self._groups.get(server.id, [])

    def service(self, server: Server) -> Service | None:
        return self._services.get(server.id)

    def others(self, server: Server, members: Iterable[str]) -> collections.Counter[int]:
        """How many of the other members each host holds or awaits."""
        hosts: list[int] = []
        for member in set(members):
            hosts += self._claims.get(member, ())
            index = self.snapshot.server_index.get(member)
            if member != server.id and index is not None and self.placement[index] != NO_HOST:
                hosts.append(int(self.placement[index]))
        return collections.Counter(hosts)

    def demand(self, server: Server) -> Floats:
        index = self.snapshot.server_index.get(server.id)
        if index is not None and self.snapshot.servers[index] is server:
            return self.resources.demand[:, index]
        return self.resources.demand_of(server)

    def host_of(self, server: Server) -> int:
        index = self.snapshot.server_index.get(server.id)
        return NO_HOST if index is None else int(self.placement[index])

    def name(self, host: int) -> str:
        return self.snapshot.hosts[host].name

    def relocate(self, server: int, host: int) -> None:
        """Put one of the snapshot's servers on another host, or on NO_HOST."""
        source, demand = int(self.placement[server]), self.resources.demand[:, server]
        self.assign(self.placement, server, host)
        if source != NO_HOST:
            left = self.residents[source]
            position = left.index(server)
            self.assign(self.residents, source, left[:position] + left[position + 1 :])
            self.add_to(self.free.T, source, demand)
        if host != NO_HOST:
            self.assign(self.residents, host, (*self.residents[host], server))
            self.add_to(self.free.T, host, -demand)

    def resize(self, server: int, size: Floats) -> None:
        """Give one of the snapshot's servers other vCPUs and MB, where it is."""
        growth = np.zeros(len(self.free))
        growth[:2] = size - self.resources.demand[:2, server]
        self.add_to(self.resources.demand.T, server, growth)
        self.add_to(self.free.T, int(self.placement[server]), -growth)

    def claim(self, server: Server, host: int) -> None:
        """Take room for a new server, or for one that also stays where it is."""
        self.add_to(self.free.T, host, -self.demand(server))
        self.assign(self._claims, server.id, (*self._claims[server.id], host))

    @contextlib.contextmanager
    def trial(self) -> Iterator[Trial]:
        """What changes within is undone, unless the trial is committed. Trials nest."""
        trial, savepoint = Trial(), self.savepoint()
        try:
            yield trial
        finally:
            if not trial.committed:
                self.roll_back(savepoint)

    def savepoint(self) -> int:
        return len(self._journal)

    def roll_back(self, savepoint: int) -> list[Change]:
        """Undo what has changed since. `roll_forward` takes the result, to do it again."""
        undone = [change.undo() for change in reversed(self._journal[savepoint:])]
        del self._journal[savepoint:]
        return undone

    def roll_forward(self, undone: list[Change]) -> None:
        self._journal += [change.undo() for change in reversed(undone)]

    def assign(self, container: Any, key: Any, value: Any) -> None:
        """Set an item so that a trial can undo it."""
        self._journal.append(Change(container, key, container[key]))
        container[key] = value

    def add_to(self, matrix: Any, row: int, amounts: Any) -> None:
        before = matrix[row].copy()
        self._journal.append(Change(matrix, row, before))
        matrix[row] = before + amounts

    @functools.cached_property
    def _largest(self) -> Floats:
        resources = self.resources
        room = np.minimum(resources.capacity - resources.held, resources.max_unit)
        return room.clip(0).T.copy() + ROUNDING

    def _is_eligible(self, server: Server, hosts: Indexes) -> Mask:
        eligible = self.constraints.eligible(server)
        if len(eligible) == len(self.all_hosts):
            return np.ones(len(hosts), bool)
        return eligible.searchsorted(hosts) < eligible.searchsorted(hosts, side="right")

    def _lacks_room(self, demand: Floats, hosts: Indexes) -> Mask:
        room = np.minimum(self.free.take(hosts, 1), self.resources.max_unit.take(hosts, 1))
        # Placement does not look at a class that the server does not ask for.
        return room < np.where(demand > ROUNDING, demand - ROUNDING, -np.inf)[:, None]

    def _group_refusals(self, server: Server, hosts: Indexes) -> Iterator[tuple[Reason, Mask]]:
        for group in self.groups(server):
            yield from groups.refusals(group, self.others(server, group.members), hosts)
        if (service := self.service(server)) and (source := self.host_of(server)) != NO_HOST:
            others = self.others(server, service.members)
            crowded = groups.crowds(service, others, source, hosts)
            yield Rule.CROWDS_SERVICE(service=service.name), crowded
