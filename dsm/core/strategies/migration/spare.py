"""Whether a pool's hosts, taken together, are enough."""

import numpy as np

from dsm.core.headroom import Headroom
from dsm.core.load.forecast import MOMENTS
from dsm.core.model.resources import ROUNDING
from dsm.core.model.usage import Floats, Indexes
from dsm.core.reasons import Move, Rule
from dsm.core.strategies.migration.planner import Planner


class Totals:
    """Sums over some hosts, less the `spare_hosts` largest. No packing can do better than these."""

    def __init__(self, cloud: Planner, hosts: Indexes, spare_hosts: int) -> None:
        self._cloud = cloud
        limits, capacity = cloud.thresholds.limits[hosts], cloud.resources.capacity.T[hosts]
        self._load = cloud.load[hosts].sum(axis=0, dtype=float)
        self._allocated = (capacity - cloud.free.T[hosts]).sum(axis=0)
        self.limits = _without_largest(limits.astype(float), spare_hosts)
        self._capacity = _without_largest(capacity, spare_hosts)

    def risk(self, limits: Floats, weights: Floats | None = None) -> float:
        thresholds = self._cloud.thresholds
        return float(thresholds.risk(thresholds.over(self._load, np.fmax(limits, 1e-9)), weights))

    def could_lose(self, host: int) -> bool:
        cloud = self._cloud
        capacity = cloud.resources.capacity[:, host]
        lacking = (self._capacity - capacity < self._allocated - ROUNDING) & (capacity > 0)
        if lacking[self._allocated > 0].any():
            return False
        return self.risk(self._less(host)) <= cloud.tuning.fill_risk + 1e-6

    def lose(self, host: int) -> None:
        self.limits = self._less(host)
        self._capacity -= self._cloud.resources.capacity[:, host]

    def _less(self, host: int) -> Floats:
        limits = self._cloud.thresholds.limits[host]
        return self.limits - np.where(np.isinf(limits), 0, limits)


def wake_for_room(cloud: Planner, pool: Indexes, spare_hosts: int) -> None:
    """A host with no samples counts as idle here, so that missing data wakes nothing."""
    parked = cloud.parked(pool)
    if not parked:
        return
    headroom = Headroom(cloud, pool, cloud.in_service[pool], spare_hosts, parked)
    for host, cause in headroom.needed.items():
        cloud.wake(host, Move.WOKEN_FOR_ROOM(cause=cause))

    totals = Totals(cloud, pool[cloud.in_service[pool]], spare_hosts)
    weights = cloud.thresholds.weights.copy()
    soon = weights[MOMENTS] * cloud.soon
    weights[MOMENTS] = soon * weights[MOMENTS].sum() / (soon.sum() or 1)
    cause = Rule.NEEDED_FOR_LOAD(spare_hosts=spare_hosts)
    for host in cloud.parked(pool) if spare_hosts else ():
        if totals.risk(totals.limits, weights) <= cloud.tuning.wake_risk + 1e-6:
            return
        cloud.wake(host, Move.WOKEN_FOR_ROOM(cause=cause))
        totals.limits += cloud.thresholds.limits[host]


def _without_largest(rows: Floats, count: int) -> Floats:
    return np.sort(rows, axis=0)[: max(len(rows) - count, 0)].sum(axis=0)
