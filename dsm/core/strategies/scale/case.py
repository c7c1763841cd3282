"""What is known of each service: its members, their layout and its demand."""

from typing import NamedTuple

import numpy as np

from dsm.core.model.service import Service
from dsm.core.model.snapshot import Snapshot
from dsm.core.strategies.scale.contention import Contention
from dsm.core.strategies.scale.demand import Demand, demand
from dsm.core.strategies.scale.layout import Layout
from dsm.core.strategies.scale.members import Members
from dsm.core.strategies.scale.parameters import ScaleParameters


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
    def shortfall(self) -> str:
        service, _, layout, demand = self
        if demand is None or layout.size < service.min:
            return f"It has {layout.size} of its minimum of {service.min} members."
        return (
            f"The rate is {demand.latest:.5g}/s and calls for room for {demand.needed:.5g}/s, but "
            f"with {layout.size} running the goal holds only up to {layout.capacity():.5g}/s."
        )


def cases(snapshot: Snapshot, parameters: ScaleParameters) -> list[Case]:
    policy = parameters.policy
    members = {service.name: Members.of(service, snapshot) for service in snapshot.services}
    contention = Contention(snapshot, members, policy)
    return [
        Case(
            service,
            members[service.name],
            Layout(service, members[service.name], contention, policy),
            demand(service, snapshot.interval, policy),
        )
        for service in snapshot.services
    ]
