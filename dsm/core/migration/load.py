"""The load that hosts and servers are expected to have, and how sure that is."""

import functools
import math

import numpy as np

from dsm.core.load.forecast import forecast
from dsm.core.migration import history
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats, Indexes, Usage, latest

HISTORY_S = 12 * 3600
MAX_SAMPLES = 720  # Bounds the work where samples are seconds apart.
LULL_SAMPLES = 12
LEVEL, VARIANCE = range(2)
CPU, MEMORY, NETWORK = range(3)


class Load:
    """A load is an array of [level, variance] by [cores, MB, Mbit/s] by host or server.

    Loads add up, so moving a server is a subtraction and an addition. A host's load comes from
    its own samples, which also show what belongs to no server, and servers that peak together.
    """

    def __init__(self, snapshot: Snapshot, doubt: float) -> None:
        self._snapshot = snapshot
        samples = min(MAX_SAMPLES, math.ceil(HISTORY_S / snapshot.interval))
        self._server_use = Usage(*(meter[:, -samples:] for meter in snapshot.server_use))
        self.past = history.replayed(snapshot, max(1, min(samples, snapshot.host_use.cpu.shape[1])))
        self.host_is_measured = history.is_fresh(self.past.cpu) & history.is_fresh(self.past.memory)
        self.server_is_measured = np.array([history.is_fresh(m) for m in snapshot.server_use])
        # Hosts whose memory is added up from guests, some of them taken to be full.
        unknown = snapshot.sum_by_host(~self.server_is_measured[MEMORY])
        self.memory_is_assumed = (unknown > 0) & (snapshot.host_use.memory.size == 0)

        # A short history understates how a server varies. The doubt fades as samples come in.
        seen = (~np.isnan(self._server_use.cpu)).sum(axis=1)
        seen[seen == 0] = self.past.cpu.shape[1]  # Its host's samples are all there will be.
        self._doubt = (doubt * snapshot.server_sizes[CPU] / seen) ** 2
        self.hosts = _forecast(self.past)
        self.hosts[VARIANCE, CPU] += snapshot.sum_by_host(self._doubt)
        self.hosts *= self.host_is_measured
        self.newest_host_cores = np.nan_to_num(latest(self.past.cpu)[0]) * self.host_is_measured
        self._before_the_plan = self.hosts[LEVEL].copy()

    @functools.cached_property
    def servers(self) -> Floats:
        """What each server adds to a host. An audit with nothing to move never needs it."""
        load = _forecast(self._server_use)
        load[VARIANCE, CPU] += self._doubt
        # A guest with no memory statistics may use all that it has.
        unknown = ~self.server_is_measured[MEMORY]
        load[LEVEL, MEMORY, unknown] = self._snapshot.server_sizes[MEMORY, unknown]
        # And one with no network samples an even share of its host's traffic.
        unknown = ~self.server_is_measured[NETWORK]
        guests = np.maximum(self._snapshot.sum_by_host(None), 1)
        shares = self._before_the_plan[NETWORK] / guests
        load[LEVEL, NETWORK, unknown] = shares[self._snapshot.placement[unknown]]
        return load

    def of(self, hosts: Indexes) -> Floats:
        return self.hosts.take(hosts, axis=2)

    def add(self, server: int, host: int) -> None:
        self.hosts[..., host] += self.servers[..., server]
        self.newest_host_cores[host] += self.newest_server_cores[server]

    def undo_add(self, server: int, host: int) -> None:
        self.hosts[..., host] = np.maximum(self.hosts[..., host] - self.servers[..., server], 0)
        self.newest_host_cores[host] -= self.newest_server_cores[server]

    def remove(self, server: int, host: int) -> None:
        self.hosts[..., host] = self.without(host, np.array([server]))[..., 0]
        self.newest_host_cores[host] -= self.newest_server_cores[server]

    def without(self, host: int, servers: Indexes) -> Floats:
        """The host's load less each one of the servers. What is unmeasured relieves nothing."""
        gone = self.servers.take(servers, axis=2) * self.server_is_measured.take(servers, axis=1)
        return np.maximum(self.hosts[..., host, None] - gone, 0)

    @functools.cached_property
    def newest_server_cores(self) -> Floats:
        return np.nan_to_num(latest(self._server_use.cpu)[0])

    @functools.cached_property
    def foreign_cores(self) -> Floats:
        """What each host is doing besides running its servers."""
        return latest(self.past.cpu)[0] - self._snapshot.sum_by_host(self.newest_server_cores)

    def discount_lulls(self) -> None:
        """From here on, expect no less of a host than it has averaged lately."""
        for resource, meter in enumerate(self.past):
            recent = meter[:, -LULL_SAMPLES:]
            mean = np.nansum(recent, axis=1) / np.maximum((~np.isnan(recent)).sum(axis=1), 1)
            lull = mean * self.host_is_measured - self._before_the_plan[resource]
            self.hosts[LEVEL, resource] += lull.clip(0)


def _forecast(use: Usage) -> Floats:
    load = np.zeros((2, 3, len(use.cpu)))
    for resource, meter in enumerate(use):
        if not np.isnan(meter).all():
            load[:, resource] = forecast(meter)
    return load
