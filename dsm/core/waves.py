"""Take a cloud's hosts out of service in turn, as many at a time as it can spare."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from dsm.core import ordering
from dsm.core.enforcement import restricted
from dsm.core.headroom import Headroom, Shortage
from dsm.core.model.plan import Migrate, Note, Plan
from dsm.core.model.records import Migration
from dsm.core.model.resources import MEMORY_MB, ROUNDING
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Indexes
from dsm.core.pools import find_pools
from dsm.core.reasons import Move, Reason, Room, Rule
from dsm.core.strategies.evacuate import EvacuateParameters, empty_hosts, why_server_stays
from dsm.core.strategies.migration.planner import Planner


class Wave(NamedTuple):
    hosts: list[str]  # Empty if none of those that are left can go.
    plan: Plan  # What `evacuate` does for them.
    blocked: list[Note]  # If `hosts` is empty: each host that is left, and why.
    prefer: tuple[str, ...] = ()  # The hosts that no later wave empties.


def plan_waves(
    snapshot: Snapshot,
    parameters: EvacuateParameters,
    spare_hosts: int = 1,
    most_hosts: int | None = None,
) -> Iterator[Wave]:
    """`parameters.hosts` are still to be done, and all others are preferred as destinations.

    Each wave supposes that those before it are back in service.
    """
    snapshot = restricted(snapshot, requested=True)
    left = snapshot.find_hosts(parameters.hosts)
    while left:
        cloud = Planner(snapshot, parameters, parameters.cold)
        search, hosts = _Search(cloud, left, spare_hosts), list[int]()
        for pool in find_pools(cloud):
            hosts += search.take(pool, (most_hosts or len(left)) - len(hosts))
        if not hosts:
            blocked = [Note(cloud.name(h), Room.NOT_IN_WAVE(cause=search.causes[h])) for h in left]
            yield Wave([], Plan(), blocked)
            return
        ordering.take_turns(snapshot, cloud.plan)
        names = [cloud.name(host) for host in sorted(hosts)]
        yield Wave(names, cloud.plan, [], tuple(map(cloud.name, search.done)))
        snapshot, left = _afterwards(cloud, hosts), [host for host in left if host not in hosts]


class _Search:
    def __init__(self, cloud: Planner, left: list[int], spare_hosts: int) -> None:
        self._cloud, self._left, self._spare_hosts = cloud, left, spare_hosts
        self.done: list[int] = np.setdiff1d(cloud.all_hosts, left).tolist()
        self.causes: dict[int, Reason] = {}

    def take(self, pool: Indexes, most: int) -> list[int]:
        """Plan to empty as many of the pool's hosts as can go, and return them."""
        cloud, hosts = self._cloud, np.intersect1d(pool, self._left).tolist()
        self.causes |= {host: why for host in hosts if (why := self._obstacle(host))}
        hosts = [host for host in hosts if host not in self.causes]
        if not (hosts and most):
            return []
        # The first wave's servers move twice, so it takes the hosts that have fewest.
        memory_mb = cloud.resources.capacity[MEMORY_MB].clip(1)
        hosts.sort(key=lambda h: (cloud.in_service[h], len(cloud.residents[h]) / memory_mb[h]))
        known = {shortage.subject for shortage in self._shortages(pool)}
        start = cloud.savepoint()
        while hosts and (why := self._attempt(pool, hosts[:1], known)):
            cloud.roll_back(start)
            self.causes[hosts.pop(0)] = why
        best, low = cloud.roll_back(start), min(len(hosts), 1)
        # In a large cloud the limit on moves is what ends a wave, so that is tried first.
        moves = np.cumsum([len(cloud.residents[host]) for host in hosts[:most]])
        count = high = int((moves <= cloud.moves_left).sum())
        while low < high:
            why, attempt = self._attempt(pool, hosts[:count], known), cloud.roll_back(start)
            best, low, high = (best, low, count - 1) if why else (attempt, count, high)
            count = (low + high + 1) // 2
        cloud.roll_forward(best)
        return hosts[:low]

    def _obstacle(self, host: int) -> Reason | None:
        cloud = self._cloud
        if cloud.snapshot.hosts[host].excluded:
            return Rule.EXCLUDED()
        for server in cloud.residents[host]:
            if cause := why_server_stays(cloud, server):
                return Move.SERVER_STAYS(server=cloud.snapshot.servers[server].label, cause=cause)
        return None

    def _attempt(self, pool: Indexes, hosts: list[int], known: set[object]) -> Reason | None:
        """Plan to empty these, and say why they should not go together."""
        cloud = self._cloud
        rest = np.setdiff1d(pool[(cloud.in_service | cloud.wakeable)[pool]], hosts)
        # One host has to go at some time. More go only if no server then moves twice or runs hot.
        if len(hosts) > 1 and len(done := np.intersect1d(rest, self.done)):
            rest = done
        leaving = cloud.resources.demand[:, [s for host in hosts for s in cloud.residents[host]]]
        short = leaving.sum(axis=1) - cloud.free[:, rest].clip(0).sum(axis=1)
        for row in np.flatnonzero(short > ROUNDING):
            return Room.SHORT_IN_ALL(short=float(short[row]), resource=cloud.resources.classes[row])

        first = len(cloud.plan.steps)
        staying, hot = empty_hosts(cloud, hosts, self.done)
        for server, cause in staying.items():
            return Move.SERVER_STAYS(server=cloud.snapshot.servers[server].label, cause=cause)
        moves = (step for step in cloud.plan.steps[first:] if isinstance(step, Migrate))
        used = [cloud.snapshot.host_index[move.destination] for move in moves]
        if len(hosts) > 1 and (hot or not np.isin(used, rest).all()):
            return Room.BETTER_LATER()
        return next((s.reason for s in self._shortages(pool) if s.subject not in known), None)

    def _shortages(self, pool: Indexes) -> list[Shortage]:
        cloud = self._cloud
        room = Headroom(cloud, pool, cloud.in_service[pool], self._spare_hosts, cloud.parked(pool))
        return [one for one in room.shortages if one.reason.code != Rule.NEEDED_FOR_BOOT.code]


def _afterwards(cloud: Planner, wave: list[int]) -> Snapshot:
    """The cloud once the plan has run, and the wave's hosts are back."""
    snapshot = cloud.snapshot
    hosts, servers, migrations = [*snapshot.hosts], [*snapshot.servers], [*snapshot.migrations]
    for host in {*np.flatnonzero(cloud.was_woken).tolist(), *(h for h in wave if cloud.drained[h])}:
        back = {"enabled": True, "up": True, "parked": False, "drained": False}
        hosts[host] = replace(hosts[host], **back, powered_off=False)
    for move in cloud.plan.of(Migrate):
        row = snapshot.server_index[move.server]
        servers[row] = replace(servers[row], host=move.destination)
        ends = {"server": move.server, "source": move.source, "destination": move.destination}
        migrations.append(Migration(**ends, status="completed", time=snapshot.time))
    return dataclasses.replace(snapshot, hosts=hosts, servers=servers, migrations=migrations)
