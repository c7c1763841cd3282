"""Where servers might end up, before any step is planned."""

import functools
from collections.abc import Iterable, Sequence

import numpy as np

from dsm.core.load.forecast import MOMENTS, NOW
from dsm.core.load.samples import MEMORY
from dsm.core.model.records import Server
from dsm.core.model.resources import ROUNDING
from dsm.core.model.snapshot import NO_HOST
from dsm.core.model.usage import Floats, Indexes, Mask
from dsm.core.strategies.migration.planner import Planner

UNLIMITED = 1e18


class Draft:
    """Only the outcome counts here, so a server can be put elsewhere any number of times.

    New servers are numbered after the snapshot's. A server on NO_HOST waits for a place. What it
    needs of a host are Placement's classes and then its present load. The cloud's trials cover a
    draft, and one of them has to undo it.
    """

    def __init__(self, cloud: Planner, new: Server | None = None, count: int = 0) -> None:
        self.cloud, self.old_count = cloud, len(cloud.placement)
        self.records = [*cloud.snapshot.servers, *([new] * count if new else [])]
        self.home: Indexes = np.append(cloud.placement, np.full(count, NO_HOST))
        self.where = self.home.copy()
        self._residents = list(cloud.residents)
        self._arrivals: list[tuple[int, ...]] = [()] * len(cloud.all_hosts)
        self._movable = functools.cache(self._find_movable)
        self._accepts = cloud.accepts | cloud.wakeable
        self._refused = _refused_destinations(cloud)

        present, thresholds = slice(MOMENTS.start), cloud.thresholds
        limits = thresholds.limits[:, present].astype(float)
        limits[:, :NOW] = np.minimum(limits[:, :NOW], thresholds.usable)
        self._load: Floats = cloud.load.astype(float)
        self.need = np.hstack([cloud.resources.demand.T, cloud.forecast.servers[:, present]])
        self.room = np.hstack([cloud.free.T, limits.clip(max=UNLIMITED) - cloud.load[:, present]])
        self.classes = len(cloud.free)
        if new:
            self.need = np.vstack([self.need, np.zeros((count, self.need.shape[1]))])
            self.need[self.old_count :, : self.classes] = cloud.demand(new)
        self._slack = np.full_like(limits, UNLIMITED)
        self._slack[:, MEMORY] = thresholds.usable[:, MEMORY] - limits[:, MEMORY]

        # Each class weighs by how scarce it is.
        free = self.room[cloud.in_service | cloud.wakeable].clip(0).sum(axis=0)
        self.weights = np.where(free > 0, 1 / np.maximum(free, ROUNDING), 0)
        self.sizes = self.need @ self.weights

    def lift_thresholds(self) -> None:
        """Let hosts run hot, though not out of memory, and use those with no samples."""
        self._accepts = self.cloud.in_service | self.cloud.wakeable
        self.room[:, self.classes :] += self._slack

    def put(self, server: int, host: int) -> None:
        cloud, previous, home = self.cloud, int(self.where[server]), int(self.home[server])
        cloud.assign(self.where, server, host)
        for end, sign in ((previous, -1), (host, 1)):
            if end == NO_HOST:
                continue
            cloud.add_to(self.room, end, -sign * self.need[server])
            if server < self.old_count:
                cloud.add_to(self._load, end, sign * cloud.forecast.servers[server])
            if end != home:
                others = tuple(one for one in self._arrivals[end] if one != server)
                cloud.assign(self._arrivals, end, others + (server,) * (sign > 0))
        if self.has_peers(server):  # The cloud judges groups, and needs a source to do so.
            cloud.relocate(server, home if host == NO_HOST else host)

    def has_peers(self, server: int) -> bool:
        record = self.records[server]
        return bool(self.cloud.groups(record) or self.cloud.service(record))

    def shortfall(self, server: int, hosts: Indexes | int) -> Floats:
        """What each host lacks of what the server needs."""
        need = self.need[server]
        return np.maximum(need - self.room[hosts] - ROUNDING, 0) * (need > ROUNDING)

    def fits(self, server: int, hosts: Indexes) -> Mask:
        return self.shortfall(server, hosts).sum(axis=1) == 0

    def eligible(self, server: int, hosts: Indexes) -> Indexes:
        """Those that could take the server if they were empty, and have not just refused it."""
        cloud, record = self.cloud, self.records[server]
        hosts = hosts[cloud.could_hold(record, hosts)]
        if server < self.old_count:
            hosts = hosts[self._accepts[hosts] | (hosts == self.home[server])]
        refused = self._refused.get(record.id)
        return hosts[~np.isin(hosts, refused)] if refused else hosts

    def gaps(self, server: int, hosts: Indexes) -> Floats:
        """Each host's unallocated room, with each class counted as far as the server needs it."""
        weights = self.need[server] * self.weights**2
        return self.room[hosts, : self.classes] @ weights[: self.classes]

    def risk(self, server: int, hosts: Indexes) -> Floats:
        """Of each host, with the server on it."""
        cloud, load = self.cloud, self._load[hosts]
        if server < self.old_count:
            load += cloud.forecast.servers[server]
        return cloud.risk_at_peaks(cloud.thresholds.relative(load, hosts))

    def arrivals(self, host: int) -> tuple[int, ...]:
        return self._arrivals[host]

    def guests(self, hosts: Iterable[int]) -> Indexes:
        """The servers that could be taken off these hosts."""
        parts = [(self._movable(host), self._arrivals[host]) for host in hosts]
        own = np.concatenate([movable for movable, _ in parts])
        arrived = np.array([server for _, arrivals in parts for server in arrivals], np.intp)
        return np.append(own[self.where[own] == self.home[own]], arrived)

    def moved(self) -> Indexes:
        return np.flatnonzero(self.where != self.home)

    def in_order(self, servers: Sequence[int]) -> list[int] | None:
        """An order in which these can move ahead of all others, unless they block each other."""
        cloud, targets = self.cloud, {server: int(self.where[server]) for server in servers}
        ordered: list[int] = []
        with cloud.trial():
            for host in {int(self.home[server]) for server in servers}:
                for server in self._arrivals[host]:
                    self.put(server, NO_HOST)
            for server in servers:
                self.put(server, int(self.home[server]))
            while targets:
                waiting = len(targets)
                for server, host in list(targets.items()):
                    target = np.array([host])
                    if (self.fits(server, target) & cloud.suits(self.records[server], target))[0]:
                        self.put(server, targets.pop(server))
                        ordered.append(server)
                if len(targets) == waiting:
                    return None
        return ordered

    def _find_movable(self, host: int) -> Indexes:
        residents = self._residents[host]
        return np.array([one for one in residents if not self.cloud.why_stays(one)], np.intp)


def _refused_destinations(cloud: Planner) -> dict[str, list[int]]:
    """Nova's scheduler sees what no API shows, so the next attempt goes to another host."""
    snapshot = cloud.snapshot
    refused: dict[str, list[int]] = {}
    for move in snapshot.migrations:
        is_recent = snapshot.age(move.time) < 60 * cloud.parameters.rest_minutes
        if move.status == "failed" and is_recent and move.destination in snapshot.host_index:
            refused.setdefault(move.server, []).append(snapshot.host_index[move.destination])
    return refused
