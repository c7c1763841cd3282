"""What can be lost, and what still fits."""

import collections
import itertools
import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dsm.core.allocations import Allocations
from dsm.core.model.resources import MEMORY_MB, ROUNDING, VCPU
from dsm.core.model.snapshot import NO_HOST
from dsm.core.model.usage import Floats, Indexes, Mask
from dsm.core.reasons import Reason, Rule
from dsm.core.search import choose_host

OWN_TRAITS = "CUSTOM_DSM_"  # Marks that DSM leaves on hosts, which no server asks for.
MAX_TRIALS = 300  # Of several hosts failing together. Past that, the room has to be evident.


class Shortage(NamedTuple):
    subject: Hashable
    reason: Reason


def find_pools(cloud: Allocations) -> list[Indexes]:
    """Sets of hosts that no server can leave, so that each has to keep its own spare room."""
    places: dict[Hashable, int] = {}
    hosts = cloud.snapshot.hosts
    place = np.array(
        [places.setdefault((h.cell, h.aggregates, h.zone), len(places)) for h in hosts]
    )
    pool = np.arange(len(places))
    placed = (server for server in cloud.snapshot.servers if server.host)
    for eligible in {id(e): e for e in map(cloud.constraints.eligible, placed)}.values():
        if len(joined := np.unique(pool[place[eligible]])) > 1:
            pool[np.isin(pool, joined)] = joined[0]
    members = collections.defaultdict(list)
    for host, number in enumerate(pool[place].tolist() if hosts else ()):
        members[number].append(host)
    return [np.array(one) for one in members.values()]


def why_needed(cloud: Allocations, host: int, in_service: Mask, spare_hosts: int) -> Reason | None:
    """What would lack room without an empty host."""
    pool = next(pool for pool in find_pools(cloud) if host in pool)
    headroom = Headroom(cloud, pool, in_service[pool] & (pool != host), spare_hosts, [host])
    return headroom.needed.get(host)


def restart(
    cloud: Allocations, servers: Iterable[int], hosts: Indexes, reserve: Sequence[int] = ()
) -> Iterator[tuple[int, int | None]]:
    """Put each server where it fits most tightly, largest first, as after its host's failure.

    Gives each server's new host, which is one of `reserve` only if need be. Call it in a trial.
    """
    demand, records = cloud.resources.demand, cloud.snapshot.servers
    ordered = sorted(servers, key=lambda server: _by_size(demand[:, server]), reverse=True)
    for server in ordered:
        cloud.relocate(server, NO_HOST)
    random, unused = np.random.default_rng(0), np.array(reserve, np.intp)
    for server in ordered:
        # An affinity group has to fit as a whole where its first member goes.
        whole = demand[:, [server, *_unplaced_mates(cloud, server)]].sum(axis=1)

        def room(hosts: Indexes, whole: Floats = whole) -> Floats:
            fits = (cloud.free[:, hosts] >= whole[:, None] - ROUNDING)[whole > 0].all(axis=0)
            return np.where(fits, cloud.free[MEMORY_MB, hosts], np.inf)

        host = choose_host(cloud, records[server], hosts, room, random)
        if host is None and len(unused):
            host = choose_host(
                cloud, records[server], unused, lambda h: np.where(room(h) < np.inf, 0, np.inf)
            )
            if host is not None:
                hosts, unused = np.append(hosts, host), unused[unused != host]
        if host is not None:
            cloud.relocate(server, host)
        yield server, host


class Headroom:
    """Which hosts of `reserve`, first ones first, a pool needs beside its `serving` ones.

    It must hold the servers of hosts that are out of service. With `spare_hosts`, the servers of
    any so many hosts must then be able to restart, and each size in use to boot once more.
    """

    def __init__(
        self,
        cloud: Allocations,
        pool: Indexes,
        serving: Mask,
        spare_hosts: int,
        reserve: Sequence[int],
    ) -> None:
        self._cloud, self._pool, self._spare_hosts = cloud, pool, spare_hosts
        self._serving, self._reserve = pool[serving], list(reserve)
        self.needed: dict[int, Reason] = {}
        self.shortages: list[Shortage] = []  # Those that no host of the reserve would mend.
        with cloud.trial():
            self._house_waiting_servers(pool[~serving])
            if spare_hosts:
                self._survive_losses()
                self._leave_room_to_boot()

    def _take(self, host: int, reason: Reason) -> None:
        self.needed[host] = reason
        self._reserve.remove(host)
        self._serving = np.union1d(self._serving, host)

    def _house_waiting_servers(self, idle: Indexes) -> None:
        cloud, snapshot = self._cloud, self._cloud.snapshot
        hosts = (host for host in idle.tolist() if not snapshot.hosts[host].excluded)
        waiting = [server for host in hosts for server in cloud.residents[host]]
        for server, host in restart(cloud, waiting, self._serving, self._reserve):
            record = snapshot.servers[server]
            reason = Rule.NEEDED_FOR_WAITING(server=record.label, host=record.host)
            self._record(server, host, reason)

    def _survive_losses(self) -> None:
        cloud, shortages, taken = self._cloud, len(self.shortages), -1
        # A host that is taken may fail too, and its room makes most other trials needless.
        while taken < len(self.needed):
            taken = len(self.needed)
            del self.shortages[shortages:]
            for lost in self._doubtful_losses():
                servers = [server for host in lost for server in cloud.residents[host]]
                rest = self._serving[~np.isin(self._serving, lost)]
                with cloud.trial():
                    for server, host in restart(cloud, servers, rest, self._reserve):
                        if host is None or host in self._reserve:
                            self._record(server, host, self._stranded(server, lost))
                if taken < len(self.needed):
                    break

    def _doubtful_losses(self) -> Iterator[tuple[int, ...]]:
        serving = self._serving.tolist()
        others = min(self._spare_hosts, len(serving)) - 1
        doubtful = self._doubtful_servers()
        hosts = {int(self._cloud.placement[server]): server for server in doubtful}
        if others > 0 and len(hosts) * math.comb(len(serving) - 1, others) > MAX_TRIALS:
            for host, server in hosts.items():
                record = self._cloud.snapshot.servers[server]
                reserve = np.array(self._reserve, np.intp)
                helpful = reserve[self._cloud.allowed(record, reserve)].tolist()
                self._record(server, next(iter(helpful), None), self._stranded(server, [host]))
                if helpful:
                    break
            return
        for host in hosts:
            rest = (other for other in serving if other != host) if others else ()
            yield from ((host, *lost) for lost in itertools.combinations(rest, others))

    def _doubtful_servers(self) -> list[int]:
        """Those that might be stranded. A count of slots clears the rest without a trial.

        A server is safe if the hosts that it may use have more slots of its size than the lost
        hosts take with them, and than the larger servers from those could spoil.
        """
        cloud, hosts = self._cloud, self._serving
        residents = [cloud.residents[host] for host in hosts.tolist()]
        servers = np.fromiter(itertools.chain.from_iterable(residents), np.intp)
        if not len(servers):
            return []
        home = np.repeat(np.arange(len(hosts)), list(map(len, residents)))
        sizes, size = _distinct(_rounded_up(cloud.resources.demand[:, servers]))
        slots = _slots(cloud, sizes, hosts)  # By size and host.
        most = slots.max(axis=1)

        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.where(sizes[:, :, None] > 0, sizes[:, None] / sizes[:, :, None], 0)
        # Rounding can swap two servers of about the same memory, so those count either way.
        earlier = sizes[MEMORY_MB] >= sizes[MEMORY_MB][:, None]
        spoiled = np.minimum(np.ceil(ratios.max(axis=0) - ROUNDING), most[:, None] + 1) * earlier
        counts = np.zeros_like(slots)
        np.add.at(counts, (size, home), 1)
        lost = slots + spoiled @ counts
        spare = -lost[size, home] - (self._spare_hosts - 1) * lost.max(axis=1)[size]

        records = [cloud.snapshot.servers[server] for server in servers.tolist()]
        alike = collections.defaultdict(list)
        for position, record in enumerate(records):
            alike[id(cloud.constraints.eligible(record))].append(position)
            for group in cloud.groups(record):
                if group.policy == "anti-affinity":
                    spare[position] -= (len(group.members) - 1) * most[size[position]]
                elif group.policy == "affinity" and len(group.members) > 1:
                    spare[position] = -np.inf
        for positions in alike.values():
            eligible = cloud.constraints.eligible(records[positions[0]])
            if len(eligible) < 2:  # Nothing could be done for them.
                spare[positions] = 0
            else:
                spare[positions] += slots[:, _positions(hosts, eligible)].sum(1)[size[positions]]
        return servers[spare < 0].tolist()

    def _leave_room_to_boot(self) -> None:
        """In each place that a new server may ask for, and wherever a present one is bound to."""
        cloud, snapshot, pool = self._cloud, self._cloud.snapshot, self._pool
        servers = [server for host in pool.tolist() for server in cloud.residents[host]]
        sizes, size = _distinct(cloud.resources.demand[:, servers])
        if not len(servers):  # Then any server at all.
            sizes = np.zeros((len(sizes), 1))
        fits = _slots(cloud, sizes, pool) > 0

        bound: dict[int, tuple[Indexes, set[int]]] = {}
        for server, one in zip(servers, size.tolist(), strict=True):
            eligible = cloud.constraints.eligible(snapshot.servers[server])
            bound.setdefault(id(eligible), (eligible, set()))[1].add(one)
        wants = [(hosts, sorted(chosen)) for hosts, chosen in bound.values()]
        wants += [(hosts, list(range(sizes.shape[1]))) for hosts in _places(cloud, pool)]
        for hosts, chosen in wants:
            serving = _positions(pool, hosts[_positions(hosts, self._serving)])
            for one in np.array(chosen)[~fits[np.ix_(chosen, serving)].any(axis=1)][::-1].tolist():
                able = set(pool[fits[one]].tolist()).intersection(hosts.tolist())
                if able.isdisjoint(self.needed):
                    vcpus, memory_mb = sizes[[VCPU, MEMORY_MB], one].tolist()
                    host = next((host for host in self._reserve if host in able), None)
                    subject = hosts.tobytes(), sizes[:, one].tobytes()
                    self._record(
                        subject, host, Rule.NEEDED_FOR_BOOT(vcpus=vcpus, memory_mb=memory_mb)
                    )

    def _record(self, subject: Hashable, host: int | None, reason: Reason) -> None:
        if host is None:
            self.shortages.append(Shortage(subject, reason))
        elif host in self._reserve:
            self._take(host, reason)

    def _stranded(self, server: int, lost: Iterable[int]) -> Reason:
        label = self._cloud.snapshot.servers[server].label
        return Rule.NEEDED_FOR_RESTART(server=label, hosts=[self._cloud.name(h) for h in lost])


def _places(cloud: Allocations, pool: Indexes) -> list[Indexes]:
    """The hosts of each zone, cell and aggregate, and those that share a custom trait."""
    places = collections.defaultdict(list)
    for number in pool.tolist():
        host = cloud.snapshot.hosts[number]
        traits = (t for t in host.traits if t.startswith("CUSTOM_") and OWN_TRAITS not in t)
        shared = (t for t in sorted(traits) if len(cloud.constraints.hosts_with("trait", t)) > 1)
        for place in ((host.cell, host.aggregates, host.zone), *shared, *host.resources):
            places[place].append(number)
    return [np.array(hosts) for hosts in places.values()]


def _unplaced_mates(cloud: Allocations, server: int) -> set[int]:
    index = cloud.snapshot.server_index
    groups = cloud.groups(cloud.snapshot.servers[server])
    members = {
        index.get(m) for group in groups if group.policy == "affinity" for m in group.members
    }
    return {m for m in members if m not in (None, server) and cloud.placement[m] == NO_HOST}  # type: ignore[misc]


def _by_size(demand: Floats) -> tuple[float, ...]:
    return demand[MEMORY_MB], *demand.tolist()


def _slots(cloud: Allocations, sizes: Floats, hosts: Indexes) -> Floats:
    """By size and host, how many such servers fit."""
    slots = np.full((sizes.shape[1], len(hosts)), 1e6)
    for wanted, free, largest in zip(sizes, cloud.free, cloud.resources.max_unit, strict=True):
        if (asks := wanted > 0).any():
            amounts = wanted[asks, None]
            fit = np.floor(free[hosts] / amounts + ROUNDING) * (amounts <= largest[hosts])
            slots[asks] = np.minimum(slots[asks], fit)
    return slots.clip(0)


def _rounded_up(amounts: Floats) -> Floats:
    """To three binary digits. Usual flavors stay exact, and odd ones make few different sizes."""
    mantissa, exponent = np.frexp(amounts)
    return np.ldexp(np.ceil(mantissa * 8) / 8, exponent)


def _distinct(columns: Floats) -> tuple[Floats, Indexes]:
    """The different columns, smallest first, and the number of each among them."""
    order = np.lexsort((*columns, columns[MEMORY_MB]))
    ordered, first = columns[:, order], np.ones(len(order), bool)
    first[1:] = (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)
    number = np.empty_like(order)
    number[order] = first.cumsum() - 1
    return ordered[:, first], number


def _positions(ordered: Indexes, wanted: Indexes) -> Indexes:
    """Where those of `wanted` stand that are in `ordered`."""
    left = ordered.searchsorted(wanted)
    return left[left < ordered.searchsorted(wanted, side="right")]
