"""What some servers used over time, whatever file it came from."""

from collections.abc import Sequence
from datetime import datetime, timezone
from typing import NamedTuple

import numpy as np

from dsm.core.errors import InvalidInput
from dsm.core.model.usage import Floats, check_samples

START = datetime(2001, 1, 1, tzinfo=timezone.utc)  # A Monday, from which every trace is replayed.
PUBLISHED_INTERVAL_S = 300
# For traces that record shares and no sizes.
VCPU_MIX = (2, 4, 8, 4, 16, 8)
MB_PER_VCPU = 2048


class Trace(NamedTuple):
    """A row for each server, in order of name. NaN is a missing sample."""

    title: str
    interval: float  # Seconds between samples.
    names: list[str]
    vcpus: Floats
    memory_mb: Floats
    cpu: Floats  # Cores busy.
    memory: Floats  # MB in use.
    resized: frozenset[str] = frozenset()  # Each of these is listed at its largest size.

    @property
    def cpu_share(self) -> Floats:
        return self.cpu / self.vcpus[:, None]

    @property
    def memory_share(self) -> Floats:
        return self.memory / self.memory_mb[:, None]


class ServerTrace(NamedTuple):
    """One server's rows, in any order."""

    name: str
    vcpus: float
    memory_mb: float
    times: Floats  # Seconds.
    cpu: Floats
    memory: Floats
    resized: bool = False


def usual_vcpus(number: int) -> int:
    return VCPU_MIX[number % len(VCPU_MIX)]


def assemble(title: str, servers: Sequence[ServerTrace]) -> Trace:
    """Put every server on one clock. Samples that fall in one slot are averaged."""
    gaps = np.concatenate([[], *(np.diff(np.unique(one.times)) for one in servers)])
    if not len(gaps):
        raise InvalidInput("No server has samples at two different times.")
    interval = round(float(np.quantile(gaps, 0.5, method="lower")))
    if not 1 <= interval <= 86400:
        raise InvalidInput(
            f"Samples are {np.median(gaps):.3g} s apart, and must be 1 s to 1 day apart. "
            "Give each time as a date and time, or in seconds."
        )
    moments = np.unique(np.concatenate([one.times for one in servers]))
    start, width = moments[0], round(np.ptp(moments) / interval) + 1
    if width > 10 * len(moments):
        gap_hours = np.diff(moments).max() / 3600
        raise InvalidInput(f"It has no samples for {gap_hours:,.0f} h. Look for a mistyped date.")
    check_samples(len(servers), width, sum(len(one.times) for one in servers))

    def on_clock(times: Floats, values: Floats, size: float) -> Floats:
        known = ~np.isnan(values)
        slots = np.rint((times[known] - start) / interval).astype(np.intp)
        with np.errstate(invalid="ignore"):
            mean = np.bincount(slots, values[known], width) / np.bincount(slots, minlength=width)
        return np.minimum(mean, size)

    return Trace(
        title,
        interval,
        [one.name for one in servers],
        np.array([one.vcpus for one in servers], float),
        np.array([one.memory_mb for one in servers], float),
        np.array([on_clock(one.times, one.cpu, one.vcpus) for one in servers]),
        np.array([on_clock(one.times, one.memory, one.memory_mb) for one in servers]),
        frozenset(one.name for one in servers if one.resized),
    )
