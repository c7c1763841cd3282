"""The load that hosts and servers are expected to have, and how sure that is."""

import functools

import numpy as np

from dsm.core import history
from dsm.core.forecast import forecast
from dsm.core.migration.parameters import BalanceParameters
from dsm.core.migration.policy import Policy
from dsm.core.snapshot import Snapshot
from dsm.core.usage import Floats, Indexes, Mask, Usage, last_columns

MAX_HISTORY = 288  # Samples. Older ones no longer sway the forecast.
CPU, MEMORY, NETWORK = range(3)
LEVEL, VARIANCE = range(2)


class Load:
    """A load is an array of [level, variance] by [CPU, memory, network] by host or server.

    Loads add up, so moving a server is a subtraction and an addition.
    """

    def __init__(self, snapshot: Snapshot, parameters: BalanceParameters, policy: Policy) -> None:
        self._snapshot, self._policy = snapshot, policy
        hosts = snapshot.hosts
        sizes = [(h.cpus, h.memory_mb, h.network_mbps or np.inf) for h in hosts]
        self.sizes = np.array(sizes, float).reshape(-1, 3).T
        reserved = [(h.reserved_cpus, h.reserved_memory_mb, 0) for h in hosts]
        self._usable = self.sizes - np.array(reserved, float).reshape(-1, 3).T
        upper = parameters.upper_threshold
        self.thresholds = np.array([upper, parameters.memory_threshold or upper, upper])
        self._gauges = policy.gauges / (policy.gauges @ self.thresholds)[:, None]

        samples = min(MAX_HISTORY, max(1, *(meter.shape[1] for meter in snapshot.host_use)))
        self.past = history.replayed(snapshot, samples)
        self.host_is_measured = history.is_fresh(self.past.cpu) & history.is_fresh(self.past.memory)
        self.server_is_measured = np.array([history.is_fresh(m) for m in snapshot.server_use])

        self._allocated = np.array([s.size for s in snapshot.servers], float).reshape(-1, 3).T
        samples_seen = (~np.isnan(snapshot.server_use.cpu)).sum(axis=1)
        self._doubt = (policy.prior * self._allocated[CPU]) ** 2 / np.maximum(samples_seen, 1)
        self.hosts = _forecast(self.past)
        self.hosts[VARIANCE, CPU] += snapshot.sum_by_host(self._doubt)

    @functools.cached_property
    def servers(self) -> Floats:
        """What each server adds to a host. Most audits move nothing and never need it."""
        load = _forecast(Usage(*(meter[:, -MAX_HISTORY:] for meter in self._snapshot.server_use)))
        load[VARIANCE, CPU] += self._doubt
        # A guest with no memory statistics may use all that it has.
        unknown = ~self.server_is_measured[MEMORY]
        load[LEVEL, MEMORY, unknown] = self._allocated[MEMORY, unknown]
        return load

    def without(self, host: int, servers: Indexes) -> Floats:
        """The host's load less each one of the servers. What is unmeasured relieves nothing."""
        gone = self.servers[..., servers] * self.server_is_measured[:, servers]
        return np.maximum(self.hosts[..., [host]] - gone, 0)

    def pressure(self, load: Floats, hosts: Indexes, margin: float) -> Floats:
        """The fullest gauge, with `margin` standard deviations added. 1 is the threshold."""
        return self.gauge(load[LEVEL] + margin * np.sqrt(load[VARIANCE]), hosts).max(axis=0)

    def overload(self, load: Floats, hosts: Indexes) -> Floats:
        """By how much the load is expected to pass the threshold, on average."""
        excess = self.gauge(load[LEVEL], hosts) - 1
        scale = self._policy.tail * self.gauge(np.sqrt(load[VARIANCE]), hosts) + 1e-9
        return (scale * np.logaddexp(0, excess / scale)).sum(axis=0)

    def gauge(self, amounts: Floats, hosts: Indexes) -> Floats:
        """Turn cores, MB and Mbit/s into shares of the threshold. Hosts are the last axis."""
        shares = amounts / self.sizes.take(hosts, axis=1).reshape(3, *[1] * (amounts.ndim - 2), -1)
        return (self._gauges @ shares.reshape(3, -1)).reshape(-1, *shares.shape[1:])

    def demands(self, server: int, hosts: Indexes) -> Floats:
        """The paper's d: the server's need over what each host has left, for each resource."""
        left = self._usable.take(hosts, axis=1) - self.hosts[LEVEL].take(hosts, axis=1)
        return self.servers[LEVEL, :, server, None] / np.maximum(left, 1e-9)

    def recent_pressure(self, samples: int) -> Floats:
        """Each host's pressure at each of its last samples; NaN where it was not measured."""
        cpu, memory, network = (last_columns(meter, samples).T for meter in self.past)
        amounts = np.array([cpu, np.nan_to_num(memory), np.nan_to_num(network)])
        return self.gauge(amounts, np.arange(len(self._snapshot.hosts))).max(axis=0)


def _forecast(use: Usage) -> Floats:
    load = np.zeros((2, 3, len(use.cpu)))
    for resource, meter in enumerate(use):
        if not np.isnan(meter).all():
            load[:, resource] = forecast(meter)
    return load
