"""What the model predicts for each service at its latest rate."""

from typing import NamedTuple

import numpy as np

from dsm.core.model.plan import Plan, Start, Stop
from dsm.core.model.snapshot import Snapshot
from dsm.core.strategies.scale.case import cases
from dsm.core.strategies.scale.layout import Layout
from dsm.core.strategies.scale.parameters import ScaleParameters


class Prediction(NamedTuple):
    members: int
    response_time: float | None  # W in seconds. None with no fresh rate or no member.
    rejection: float | None  # None with no fresh rate.
    density: float  # Uc
    outage: float  # Bs


def predict(snapshot: Snapshot, plan: Plan, parameters: ScaleParameters) -> dict[str, Prediction]:
    """Each service once the plan has run and its members have booted."""
    services = {case.service.name: case for case in cases(snapshot, parameters)}
    for start in plan.of(Start):
        services[start.service].layout.add(snapshot.host_index[start.host])
    for stop in plan.of(Stop):
        if (host := snapshot.placement[snapshot.server_index[stop.server]]) >= 0:
            services[stop.service].layout.remove(host)
    return {
        name: _predict(case.layout, case.demand.latest if case.demand else None)
        for name, case in services.items()
    }


def _predict(layout: Layout, rate: float | None) -> Prediction:
    response_time, rejection = (None, None) if rate is None else _quality(layout, rate)
    density = layout.counts.sum() / max(len(layout.hosts), 1)
    return Prediction(layout.size, response_time, rejection, float(density), layout.outage)


def _quality(layout: Layout, rate: float) -> tuple[float | None, float]:
    """Means over requests."""
    if layout.size == 0:
        return None, float(rate > 0)
    placed = layout.counts[layout.hosts]
    queues = [*layout.queues(layout.hosts, placed), layout.unhindered]
    counts = np.append(placed, layout.unplaced)
    shares = np.append(layout.limits(layout.hosts, placed), layout.member_rate)
    if layout.policy.even_split or not shares @ counts:
        shares[:] = 1
    shares /= shares @ counts
    loads = list(zip(queues, rate * shares, strict=True))
    rejected = counts * shares * [queue.rejection(load) for queue, load in loads]
    accepted = counts * shares - rejected
    if accepted.sum() <= 0:
        return None, 1.0
    times = [queue.response_time(load) for queue, load in loads]
    return float(np.average(times, weights=accepted)), float(rejected.sum())
