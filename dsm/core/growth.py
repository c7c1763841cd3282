"""When a place whose load keeps rising runs out of room."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from dsm.core.capacity import Places
from dsm.core.figures import host_sizes
from dsm.core.load.moments import DAY_S
from dsm.core.load.samples import CPU, MEMORY
from dsm.core.model.usage import Floats
from dsm.core.placement import PlacementParameters
from dsm.core.state import CloudState

LEAST_DAYS, MOST_DAYS = 6, 28  # Of history, for a trend.
# The standard errors that a trend must clear. A week that begins with its weekend reaches 3.
SIGNIFICANCE = 4


class Growth(Struct):
    place: str
    resource: str
    per_day: float  # As a share of today's peak.
    days_left: float  # Until its use reaches the limit, or all of it is allocated.


def find_growth(cloud: CloudState, places: Places, limits: PlacementParameters) -> Iterator[Growth]:
    """Where each day's peak of use rises steadily. Allocations are taken to grow with it."""
    member = np.array(list(places.values()), float)
    usable = member * (cloud.in_service | cloud.wakeable)
    capacity, sizes = cloud.resources.capacity, host_sizes(cloud.snapshot.hosts)
    for meter, name, limit in (
        (CPU, "CPU", limits.cpu_limit),
        (MEMORY, "memory", limits.memory_limit),
    ):
        peaks = _daily_peaks(cloud.snapshot.host_use[meter], member, cloud.snapshot.interval)
        allowed, allocatable = usable @ sizes[meter] * limit, usable @ capacity[meter]
        allocated = member @ (capacity[meter] - cloud.free[meter])
        for row, place in enumerate(places):
            days = np.flatnonzero(peaks[row] > 0)
            if len(days) < LEAST_DAYS:
                continue
            (slope, today), variance = np.polyfit(
                days + 1 - peaks.shape[1], peaks[row, days], 1, cov=True
            )
            if today > 0 and slope > max(SIGNIFICANCE * variance[0, 0] ** 0.5, 1e-4 * today):
                room = min(allowed[row] / today, allocatable[row] / max(allocated[row], 1e-9)) - 1
                yield Growth(place, name, float(slope / today), float(max(room, 0) * today / slope))


def _daily_peaks(series: Floats, member: Floats, interval: float) -> Floats:
    """By place and day. Zero for a day on which too few hosts were measured to compare."""
    per_day = max(round(DAY_S / interval), 1)
    days = min(series.shape[1] // per_day, MOST_DAYS)
    if not days:
        return np.zeros((len(member), 0))
    series = series[:, -days * per_day :]
    measured = member @ ~np.isnan(series)
    totals = member @ np.nan_to_num(series) * (measured >= 0.9 * measured.max(axis=1)[:, None])
    return totals.reshape(len(member), days, per_day).max(axis=2)
