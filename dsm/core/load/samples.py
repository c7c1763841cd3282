"""What the samples say of the present: which are fresh, and what is in use."""

import functools
import math

import numpy as np

from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats, Mask, Usage, last_columns, latest

MAX_AGE = 2  # Samples. A series whose newest sample is older than that is stale.
CPU, MEMORY, NETWORK = range(3)


def newest(series: Floats) -> Floats:
    """Each row's newest sample, or NaN if that is stale."""
    return latest(last_columns(series, MAX_AGE + 1))[0]


def is_fresh(series: Floats) -> Mask:
    return ~np.isnan(newest(series))


class Samples:
    """The last `count` samples, with each host's as they would be with today's servers.

    Otherwise a host that was just relieved would still look hot, and its relief still empty. A
    running move counts as done. Memory is what hosts hold, and so what a move takes along.
    """

    def __init__(self, snapshot: Snapshot, count: int = MAX_AGE + 1) -> None:
        self._snapshot, self._count = snapshot, count
        self._moves = _recent_moves(snapshot, count)
        self.placement = snapshot.placement.copy()
        for server, _, destination, before in self._moves:
            if before == count and destination is not None:
                self.placement[server] = destination

        self.host_memory_is_measured = snapshot.host_use.memory.size > 0
        use = Usage(*(last_columns(meter, count) for meter in snapshot.server_use))
        least_mb, held_mb = self._held_memory()
        memory = np.broadcast_to(held_mb[:, None], use.cpu.shape)
        self.servers = Usage(use.cpu * self.floats[:, None], memory, use.network)
        hosts = Usage(*map(self._corrected, snapshot.host_use, self.servers))
        self.surely_held_mb = newest(hosts.memory)
        if not self.host_memory_is_measured:  # As with Ceilometer, which measures only guests.
            reserved = [host.reserved_memory_mb for host in snapshot.hosts]
            self.surely_held_mb, held = (
                snapshot.sum_by_host(mb, self.placement) + reserved for mb in (least_mb, held_mb)
            )
            hosts = hosts._replace(memory=np.repeat(held[:, None], count, axis=1))
        self.hosts = hosts

        # By resource, and by host or server.
        self.hosts_now = np.array([newest(meter) for meter in self.hosts])
        self.servers_now = np.array([newest(meter) for meter in self.servers])
        self.host_is_measured: Mask = ~np.isnan(self.hosts_now[: MEMORY + 1]).any(axis=0)

    @functools.cached_property
    def floats(self) -> Mask:
        """Whether each server runs on the CPUs that its host's load is about."""
        hosts, index = self._snapshot.hosts, self._snapshot.host_index
        return np.array(
            [
                s.resources.get("VCPU", 1) > 0 or not (s.host and hosts[index[s.host]].capacity[0])
                for s in self._snapshot.servers
            ],
            bool,
        )

    def _held_memory(self) -> tuple[Floats, Floats]:
        """What each server holds at least, and what it is taken to hold.

        That is its resident memory where measured, else a share of its host's, else its flavor's.
        """
        snapshot = self._snapshot
        flavor = snapshot.server_sizes[MEMORY]
        runs = np.array([server.state != "stopped" for server in snapshot.servers], bool)
        unknown = np.full_like(flavor, np.nan)
        resident = unknown if snapshot.resident is None else newest(snapshot.resident)
        guest = newest(snapshot.server_use.memory)
        least = np.where(np.isnan(resident), np.nan_to_num(guest), resident) * runs
        most = np.where(np.isnan(resident), np.fmax(flavor, guest), resident) * runs

        # What a host holds beyond its guests' own figures is their page cache, up to their size.
        held, age = latest(last_columns(snapshot.host_use.memory, MAX_AGE + 1))
        where = snapshot.placement.copy()  # When the host's sample was taken.
        for server, source, _, before in reversed(self._moves):
            if source is not None and self._count - before <= age[source] <= MAX_AGE:
                where[server] = source
        unexplained = held - snapshot.sum_by_host(least, where)
        share = unexplained / np.maximum(snapshot.sum_by_host(most - least, where), 1)
        share = np.append(np.nan_to_num(share, nan=1).clip(0, 1), 1)
        return least, least + (most - least) * share[where]

    def _corrected(self, of_hosts: Floats, of_servers: Floats) -> Floats:
        totals = last_columns(of_hosts, self._count).copy()
        for server, source, destination, before in self._moves:
            # A move often costs the server a sample. Its last before that stands in.
            used = of_servers[server, :before]
            used = np.where(np.isnan(used), np.nan_to_num(latest(used[None])[0]), used)
            if source is not None:
                totals[source, :before] -= used
            if destination is not None:
                totals[destination, :before] += used
        return totals.clip(0)


def _recent_moves(snapshot: Snapshot, count: int) -> list[tuple[int, int | None, int | None, int]]:
    """Server, source, destination, and how many of the samples show the old placement."""
    host, moves = snapshot.host_index.get, []
    for move in snapshot.migrations:
        since_s = snapshot.age(move.time) if move.status == "completed" else 0
        before = count - max(0, math.ceil(since_s / snapshot.interval))
        server = snapshot.server_index.get(move.server)
        if before > 0 and move.status != "failed" and move.destination and server is not None:
            moves.append((server, host(move.source or ""), host(move.destination), before))
    return sorted(moves, key=lambda move: move[-1])
