"""Whether a pool's hosts, taken together, are enough."""

import copy

import numpy as np

from dsm.core.headroom import Headroom
from dsm.core.load.risk import Risk
from dsm.core.load.samples import MEMORY
from dsm.core.model.resources import ROUNDING
from dsm.core.model.usage import Floats, Indexes
from dsm.core.reasons import Move, Rule
from dsm.core.strategies.migration.planner import Planner

_UNLIMITED = 1e15  # A link of unknown speed, as a number that can be taken away again.


class Totals:
    """Sums over some hosts. No packing can do better than these.

    The load must stay under the thresholds, and within the hardware of all but the `spare_hosts`
    largest. So must the allocations.
    """

    def __init__(self, cloud: Planner, hosts: Indexes, spare_hosts: int) -> None:
        self._cloud = cloud
        limits, capacity = cloud.thresholds.limits[hosts], cloud.resources.capacity.T[hosts]
        limits = np.minimum(limits, _UNLIMITED, dtype=float)
        self._load = cloud.load[hosts].sum(axis=0, dtype=float)
        self._limits, self._spare = limits.sum(axis=0), _largest(limits, spare_hosts)
        self._allocated = (capacity - cloud.free.T[hosts]).sum(axis=0)
        self._capacity = capacity.sum(axis=0) - _largest(capacity, spare_hosts)
        self._shares = np.full(len(self._load), cloud.thresholds.upper)
        self._shares[MEMORY] = cloud.thresholds.memory

    def changed(self, host: int, sign: int) -> "Totals":
        """With the host added or taken away, and the same load."""
        totals, cloud = copy.copy(self), self._cloud
        totals._limits = self._limits + sign * np.minimum(cloud.thresholds.limits[host], _UNLIMITED)
        totals._capacity = self._capacity + sign * cloud.resources.capacity[:, host]
        return totals

    def risk(self, risk: Risk) -> float:
        limits = np.minimum(self._limits, (self._limits - self._spare) / self._shares)
        return float(risk(self._cloud.thresholds.over(self._load, limits.clip(1e-9))))

    def without(self, host: int, risk: Risk) -> "Totals | None":
        """Unless the sums rule that out."""
        rest = self.changed(host, -1)
        lacking = (rest._capacity < self._allocated - ROUNDING) & (rest._capacity < self._capacity)
        is_safe = rest.risk(risk) <= self._cloud.fill_risk
        return rest if is_safe and not lacking[self._allocated > 0].any() else None

    def is_short(self) -> bool:
        """Whether the hosts will soon be worse off than at the threshold, at best."""
        return self.risk(self._cloud.risk_soon) > self._cloud.risk.at_threshold + 1e-6


def wake_for_room(cloud: Planner, pool: Indexes, spare_hosts: int) -> None:
    """A host with no samples counts as idle here, so that missing data wakes nothing."""
    parked = cloud.parked(pool)
    if not parked:
        return
    headroom = Headroom(cloud, pool, cloud.in_service[pool], spare_hosts, parked)
    for host, cause in headroom.needed.items():
        cloud.wake(host, Move.WOKEN_FOR_ROOM(cause=cause))

    totals = Totals(cloud, pool[cloud.in_service[pool]], spare_hosts)
    cause = Rule.NEEDED_FOR_LOAD(spare_hosts=spare_hosts)
    for host in cloud.parked(pool) if spare_hosts else ():
        if not totals.is_short():
            return
        cloud.wake(host, Move.WOKEN_FOR_ROOM(cause=cause))
        totals = totals.changed(host, +1)


def _largest(rows: Floats, count: int) -> Floats:
    return np.sort(rows, axis=0)[::-1][:count].sum(axis=0)
