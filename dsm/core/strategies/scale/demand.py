"""The request rate that a service should be sized for."""

import math
from typing import NamedTuple

import numpy as np

from dsm.core.model.service import Service
from dsm.core.model.usage import Floats, last_columns
from dsm.core.strategies.scale.parameters import Policy

FRESH_S = 300
# In leads. A lead is the time from a sample until a member that is started for it serves.
TREND_MEMORY, TREND_REACH = 2, 3
# In standard deviations of the rate's noise.
LEAST_MARGIN, DEAD_BAND = 3, 2
# A dip of fewer samples than this stops nothing.
DIP_SAMPLES = 3


class Demand(NamedTuple):
    """Requests a second. Between `needed` and `kept` lies the band in which nothing changes."""

    latest: float
    needed: float  # Grow until the members can take this.
    kept: float | None  # Shrink while they still can. None if recent samples are missing.


def demand(service: Service, interval: float, policy: Policy) -> Demand | None:
    """None if there is no fresh sample."""
    rates = np.array(service.rate, float)
    measured = np.flatnonzero(~np.isnan(rates))
    if not len(measured) or (len(rates) - 1 - measured[-1]) * interval > max(FRESH_S, interval):
        return None
    latest = rates[measured[-1]]
    held = max(math.floor(policy.scale_in_delay / interval) + 1, policy.forecast * DIP_SAMPLES)
    peak = last_columns(rates[None], min(held, len(rates) + 1)).max()  # NaN if one is missing.

    if policy.forecast:
        needed, kept = _forecast(rates, measured, peak, 1 + service.boot_time / interval, policy)
    else:
        needed, kept = latest * (1 + policy.headroom), peak * (1 + policy.headroom)
    kept = max(kept, needed, peak)
    return Demand(float(latest), float(needed), None if np.isnan(peak) else float(kept))


def _forecast(
    rates: Floats, measured: np.ndarray, peak: float, lead: float, policy: Policy
) -> tuple[float, float]:
    """Grow for where the trend leads, plus a margin. Shrink to the recent peak's, plus a band."""
    values = rates[measured]
    levels, slopes = _recent_trends(measured, values, TREND_MEMORY * lead)
    level = max(levels[-1], values[-1])
    undipped = values[-DIP_SAMPLES:].max()  # A dip must not take the margin away.
    noise = _noise(values, undipped)

    def with_margin(rate: float) -> float:
        return rate + max(policy.headroom * rate, LEAST_MARGIN * noise)

    # Surges speed up, so a climb is followed past the lead, but by no more than the headroom.
    climbs = slopes * lead
    changes = np.minimum(TREND_REACH * climbs, climbs + policy.headroom * level)
    needed = with_margin(level) + max(changes[-1], 0)
    kept = max(with_margin(peak) + changes.max() + DEAD_BAND * noise, with_margin(undipped))
    # The line through a rate that has died away never quite reaches zero.
    return (0, 0) if peak == 0 else (needed, kept)


def _recent_trends(times: np.ndarray, values: Floats, memory: float) -> tuple[Floats, Floats]:
    """Level and slope of a line fitted as of each of the last samples, old samples fading."""
    ages = times[-DIP_SAMPLES:, None] - times
    weights = np.exp(-np.abs(ages) / memory) * (ages >= 0)
    weights /= weights.sum(axis=1, keepdims=True)
    mean_ages, means = (weights * ages).sum(axis=1), weights @ values
    offsets = mean_ages[:, None] - ages
    # The variance is padded so that a line through a single sample is flat.
    slopes = (weights * offsets) @ values / ((weights * offsets**2).sum(axis=1) + 1e-6)
    return means + slopes * mean_ages, slopes


def _noise(values: Floats, rate: float) -> float:
    """The standard deviation of a sample at this rate. As with counts, it goes as its root.

    The median step between samples is 0.954 deviations, and a jump in the rate does not move it.
    """
    if len(values) <= 2 * DIP_SAMPLES:
        return 0
    return float(np.median(np.abs(np.diff(np.sqrt(values)))) / 0.954 * 2 * math.sqrt(rate))
