"""What a move off a hot host gains, and what it costs."""

from collections.abc import Sequence

import numpy as np

from dsm.core.load.forecast import MOMENTS
from dsm.core.load.moments import DAY_S
from dsm.core.load.risk import Thresholds
from dsm.core.model.usage import Floats, Indexes
from dsm.core.reasons import Move
from dsm.core.strategies.migration import trigger
from dsm.core.strategies.migration.planner import Planner


class HotHost:
    def __init__(self, cloud: Planner, host: int) -> None:
        self.cloud, self.host = cloud, host
        self.why = trigger.why_hot(cloud, host)
        # On a host of many servers, each move can only remove less.
        self._unit_cost = cloud.tuning.move_cost / max(len(cloud.residents[host]), 1)
        days = max(cloud.forecast.moments.history_s / DAY_S, 1)
        self._unit_cost /= days**cloud.tuning.cost_decay
        moments = cloud.load[host, MOMENTS]
        # One spike moves nothing, so the host's worst moment does not count.
        self._spike = MOMENTS.start + (int(moments.argmax()) if len(moments) else 0)
        self._risk = cloud.risk_at_peaks.without(self._spike)

    def is_at_risk(self) -> bool:
        """Whether it is worse off than a host that stays at the threshold."""
        risk = self.cloud.risk.without(self._spike)
        return bool(risk(self.cloud.relative(self.host)) > risk.at_threshold)

    def cost(self, servers: Indexes | int) -> Floats:
        """Once the host is over the threshold, cost hardly bars a move. It still ranks them."""
        cloud = self.cloud
        discount = cloud.tuning.urgent_discount if trigger.is_over(cloud, self.host) else 1
        return discount * self._unit_cost * cloud.effort[servers]

    def benefits(self, servers: Indexes) -> Floats:
        """The risk that each server's leaving would remove, less the cost of its move."""
        cloud = self.cloud
        left = cloud.load[self.host] - cloud.forecast.servers[servers]
        after = cloud.thresholds.relative(left, self.host)
        removed = self._risk(cloud.relative(self.host)) - self._risk(after) - 1e-6
        benefits = removed - self.cost(servers)
        if not trigger.is_over(cloud, self.host):
            return benefits
        # Cost never bars a move of the usual size that ends the overload.
        ends = (cloud.effort[servers] < 2) & (after[:, : MOMENTS.start] <= 1).all(axis=1)
        return np.where(ends, np.maximum(benefits, removed / 2), benefits)

    def migrate(self, server: int, destination: int, after: Sequence[int] = ()) -> None:
        self.cloud.migrate(server, destination, Move.RELIEVES(cause=self.why), list(after))
        self.cloud.assign(self.cloud.drainable, self.host, False)


def added_risk(cloud: Planner, servers: Indexes, hosts: Indexes, thresholds: Thresholds) -> Floats:
    """By server and host. Infinite where the server would take the host past a threshold now."""
    before, risk = cloud.load[hosts], cloud.risk_at_peaks
    after = before + cloud.forecast.servers[servers, None]
    relative = thresholds.relative(after, hosts)
    added = risk(relative) - risk(thresholds.relative(before, hosts))
    return np.where(thresholds.admits(after, relative, hosts), added, np.inf)
