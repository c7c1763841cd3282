"""The request rate that a service should be sized for."""

import math
from typing import NamedTuple

import numpy as np

from dsm.core.load.samples import is_fresh
from dsm.core.model.service import Service
from dsm.core.model.usage import Floats, Indexes, last_columns
from dsm.core.strategies.scale.parameters import ScalePolicy

# In leads. A lead is the time from a sample until a member that is started for it serves.
TREND_MEMORY, TREND_REACH = 2, 4
FAR_CLIMB = 0.1  # Of the rate: the most of a climb that is followed past the first lead.
LEAST_CLIMB = 0.4  # Of a member's rate. Whole members leave about that much spare anyway.
# In standard deviations of the rate's noise.
LEAST_MARGIN, DEAD_BAND = 3, 4
DIP_SAMPLES = 3  # A dip of fewer samples than this stops nothing.
FORECASTS = 6  # Stops follow the mean of so many forecasts, which is steadier than any one.


class Demand(NamedTuple):
    """Requests a second. Between `needed` and `kept` lies the band in which nothing changes."""

    latest: float
    previous: float  # The sample before, or 0.
    needed: float  # Grow until the members can take this.
    kept: float | None  # Shrink while they still can. None if recent samples are missing.


def demand(
    service: Service, interval: float, policy: ScalePolicy, member_rate: float
) -> Demand | None:
    """None if there is no fresh sample."""
    rates = np.array(service.rate, float)
    if not is_fresh(rates[None])[0]:
        return None
    times = np.flatnonzero(~np.isnan(rates))
    previous, latest = np.append(0, rates[times])[-2:].tolist()
    delay = policy.scale_in_delay / interval
    held = max(math.floor(delay) + 1, policy.forecast * DIP_SAMPLES)
    peak = float(last_columns(rates[None], min(held, len(rates) + 1)).max())  # NaN with a gap.

    needed, kept = latest * (1 + policy.headroom), peak * (1 + policy.headroom)
    if policy.forecast and peak != 0:  # The line through a dead rate never quite reaches zero.
        lead = 1 + service.boot_time / interval
        needed, kept = _forecast(times, rates[times], lead, policy.headroom, member_rate)
    faded = (1 + policy.headroom) * _faded_peak(rates, delay) if delay else 0
    kept = max(kept, needed, peak, faded if faded > member_rate / 2 else 0)
    return Demand(latest, previous, float(needed), None if np.isnan(peak) else float(kept))


def _forecast(
    times: Indexes, rates: Floats, lead: float, headroom: float, member_rate: float
) -> tuple[float, float]:
    """Grow for where the trend leads, plus a margin. Shrink to the same, plus a band."""
    undipped = float(rates[-DIP_SAMPLES:].max())  # A dip must not take the margin away.
    noise = _noise(rates, undipped)

    def with_margin(rate: Floats | float) -> Floats:
        return rate + np.maximum(headroom * rate, LEAST_MARGIN * noise)

    def forecasts(rates: Floats) -> tuple[Floats, Floats]:
        fitted, slopes = _recent_trends(times, rates, TREND_MEMORY * lead)
        levels, climbs = np.maximum(fitted, rates[-FORECASTS:]), slopes * lead
        # Surges speed up, so a climb is followed past the lead.
        rises = np.minimum(TREND_REACH * climbs, climbs + FAR_CLIMB * levels).clip(0)
        expected = with_margin(levels) + rises - LEAST_CLIMB * member_rate
        return np.maximum(expected, with_margin(np.minimum(fitted, rates[-FORECASTS:]))), climbs

    # What has passed calls for no member, however high it was.
    needed, _ = forecasts(np.minimum(rates, rates[-1] + LEAST_MARGIN * noise))
    recent, climbs = forecasts(rates)
    kept = recent.mean() + DEAD_BAND * noise + min(climbs[-1], 0)
    return needed[-1], max(float(kept), float(with_margin(undipped)))


def _faded_peak(rates: Floats, delay: float) -> float:
    """A rate that lasted two samples counts half as much for each delay that has passed since."""
    lasted = np.nan_to_num(np.minimum(rates[1:], rates[:-1]))[::-1]
    delays = np.ceil(np.arange(len(lasted)) / delay) - 1
    return float((lasted * 0.5**delays)[delays > 0].max(initial=0))


def _recent_trends(times: Indexes, rates: Floats, memory: float) -> tuple[Floats, Floats]:
    """Level and slope of a line fitted as of each of the last samples, old samples fading."""
    ages = times[-FORECASTS:, None] - times
    weights = np.exp(-np.abs(ages) / memory) * (ages >= 0)
    weights /= weights.sum(axis=1, keepdims=True)
    mean_ages, means = (weights * ages).sum(axis=1), weights @ rates
    offsets = mean_ages[:, None] - ages
    # The variance is padded so that a line through a single sample is flat.
    slopes = (weights * offsets) @ rates / ((weights * offsets**2).sum(axis=1) + 1e-6)
    return means + slopes * mean_ages, slopes


def _noise(rates: Floats, rate: float) -> float:
    """The standard deviation of a sample at this rate. As with counts, it goes as its root.

    The median step between samples is 0.954 deviations, and a jump in the rate does not move it.
    """
    if len(rates) <= 2 * DIP_SAMPLES:
        return 0
    return float(np.median(np.abs(np.diff(np.sqrt(rates)))) / 0.954 * 2 * math.sqrt(rate))
