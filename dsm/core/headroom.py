"""What can be lost, and what still fits."""

import itertools
import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dsm.core.allocations import Allocations
from dsm.core.model.resources import MEMORY_MB, ROUNDING, VCPU
from dsm.core.model.snapshot import NO_HOST
from dsm.core.model.usage import Floats, Indexes, Mask
from dsm.core.pools import find_places, find_pools
from dsm.core.reasons import Reason, Rule
from dsm.core.search import choose_host
from dsm.core.slots import distinct_sizes, doubtful_servers, positions_in

MAX_TRIALS = 300  # Of several hosts failing together. Past that, the room has to be evident.


class Shortage(NamedTuple):
    subject: Hashable
    reason: Reason
    server: int | None  # The one that lacks room, or one of the size that does.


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
        doubtful = doubtful_servers(self._cloud, self._serving, self._spare_hosts)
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

    def _leave_room_to_boot(self) -> None:
        """In each place that a new server may ask for, and wherever a present one is bound to."""
        cloud, snapshot, pool = self._cloud, self._cloud.snapshot, self._pool
        servers = [server for host in pool.tolist() for server in cloud.residents[host]]
        sizes, size = distinct_sizes(cloud.resources.demand[:, servers])
        if not len(servers):  # Then any server at all.
            sizes = np.zeros((len(sizes), 1))
        fits = cloud.count_slots(sizes, pool) > 0

        examples = dict(zip(size.tolist(), servers, strict=True))
        bound: dict[int, tuple[Indexes, set[int]]] = {}
        for server, one in zip(servers, size.tolist(), strict=True):
            eligible = cloud.constraints.eligible(snapshot.servers[server])
            bound.setdefault(id(eligible), (eligible, set()))[1].add(one)
        wants = [(hosts, sorted(chosen)) for hosts, chosen in bound.values()]
        wants += [(hosts, list(range(sizes.shape[1]))) for hosts in find_places(cloud, pool)]
        for hosts, chosen in wants:
            serving = positions_in(pool, hosts[positions_in(hosts, self._serving)])
            for one in np.array(chosen)[~fits[chosen][:, serving].any(axis=1)][::-1].tolist():
                able = set(pool[fits[one]].tolist()).intersection(hosts.tolist())
                if able.isdisjoint(self.needed):
                    vcpus, memory_mb = sizes[[VCPU, MEMORY_MB], one].tolist()
                    host = next((host for host in self._reserve if host in able), None)
                    subject = hosts.tobytes(), sizes[:, one].tobytes()
                    reason = Rule.NEEDED_FOR_BOOT(vcpus=vcpus, memory_mb=memory_mb)
                    self._record(examples.get(one), host, reason, subject)

    def _record(
        self, server: int | None, host: int | None, reason: Reason, subject: Hashable = None
    ) -> None:
        if host is None:
            self.shortages.append(Shortage(subject or server, reason, server))
        elif host in self._reserve:
            self._take(host, reason)

    def _stranded(self, server: int, lost: Iterable[int]) -> Reason:
        label = self._cloud.snapshot.servers[server].label
        return Rule.NEEDED_FOR_RESTART(server=label, hosts=[self._cloud.name(h) for h in lost])


def _unplaced_mates(cloud: Allocations, server: int) -> set[int]:
    index, groups = cloud.snapshot.server_index, cloud.groups(cloud.snapshot.servers[server])
    members = {member for one in groups if one.policy == "affinity" for member in one.members}
    mates = {index[member] for member in members if member in index} - {server}
    return {mate for mate in mates if cloud.placement[mate] == NO_HOST}


def _by_size(demand: Floats) -> tuple[float, ...]:
    return demand[MEMORY_MB], *demand.tolist()
