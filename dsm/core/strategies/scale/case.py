"""What is known of each service: its members, their layout and its demand."""

import math
from typing import NamedTuple

import numpy as np

from dsm.core.model.service import Service
from dsm.core.model.snapshot import Snapshot
from dsm.core.reasons import Reason, Scaling
from dsm.core.strategies.scale.contention import Contention
from dsm.core.strategies.scale.demand import Demand, demand
from dsm.core.strategies.scale.layout import Layout
from dsm.core.strategies.scale.members import Members
from dsm.core.strategies.scale.parameters import ScaleParameters

SURGE_FACTOR = 4


class Case(NamedTuple):
    """One service, as the plan so far leaves it."""

    service: Service
    members: Members
    layout: Layout
    demand: Demand | None

    @property
    def needed(self) -> float:
        return self.demand.needed if self.demand else 0

    @property
    def coverage(self) -> float:
        """Under 1 while the service is short of members, and under 0 below its minimum."""
        if self.layout.size < self.service.min:
            return self.layout.size / self.service.min - 1
        return self.layout.capacity() / self.needed if self.needed else np.inf

    @property
    def shortfall(self) -> Reason:
        service, _, layout, demand = self
        if demand is None or layout.size < service.min:
            return Scaling.BELOW_MINIMUM(members=layout.size, min=service.min)
        capacity = float(layout.capacity())
        return Scaling.SHORT_OF_MEMBERS(
            rate=demand.latest, needed=demand.needed, members=layout.size, capacity=capacity
        )

    @property
    def most_members(self) -> float:
        """The newest sample may be false, so it alone may only multiply the service so far."""
        service, members, layout, demand = self
        if demand is None or not layout.policy.forecast:
            return np.inf
        proven = max(len(members.serving), layout.members_for(demand.previous), service.min, 1)
        return SURGE_FACTOR * proven

    def fewest_members(self, snapshot: Snapshot) -> int:
        """Silence may be an outage upstream, so at most half go in one delay."""
        delay_s = self.layout.policy.scale_in_delay
        had = self.layout.size + sum(snapshot.age(time) < delay_s for time in self.service.stops)
        return math.ceil(had / 2) if delay_s and had > 1 else 0


def cases(snapshot: Snapshot, parameters: ScaleParameters) -> list[Case]:
    policy = parameters.policy
    members = {service.name: Members(service, snapshot) for service in snapshot.services}
    contention = Contention(snapshot, members, policy)

    def case(service: Service) -> Case:
        layout = Layout(service, members[service.name], contention, policy)
        rates = demand(service, snapshot.interval, policy, layout.member_rate)
        return Case(service, members[service.name], layout, rates)

    return [case(service) for service in snapshot.services]
