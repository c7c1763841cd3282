"""The loads that servers may meet, taken from their own past at the same moments for all.

So servers that peak together do so here too, and a host's loads are the sums of its servers'.
"""

import math
from typing import NamedTuple

import numpy as np

from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats, Indexes, Mask
from dsm.core.tuning import Tuning

DAY_S = 86400
HISTORY_S = 7 * DAY_S
COUNT = 128  # More would cost time, and change little.
_PROFILE_POINTS, _LEVEL_POINTS = 48, 11  # Samples that stand for a day, and for the last hours.


class Moments(NamedTuple):
    cores: Floats  # By server and moment. NaN where a sample is missing.
    weights: Floats
    # A server that follows the clock has, at each moment, what it used so many days ago at the
    # time of day that is `ahead_s` away. The others may do at any time what they ever did.
    is_daily: Mask
    days_ago: Indexes
    ahead_s: Floats
    history_s: float
    of_last_day: int  # How many of the first moments are.


def choose_moments(snapshot: Snapshot, tuning: Tuning) -> Moments:
    cpu = snapshot.server_use.cpu[:, -math.ceil(HISTORY_S / snapshot.interval) :]
    samples = cpu.shape[1] * (tuning.present < 1)
    # Squares crowd the moments toward the present, which says most of the future.
    spread = ((np.arange(COUNT if samples else 0) + 0.5) / COUNT) ** 2
    ages, counts = np.unique((samples * spread).astype(np.intp), return_counts=True)
    cores = cpu.take(samples - 1 - ages, axis=1)

    days = int(samples * snapshot.interval / DAY_S)
    is_daily = np.zeros(len(cpu), bool)
    days_ago: Indexes = np.zeros(len(ages), np.intp)
    ahead_s: Floats = np.zeros(len(ages))
    if days >= 2:
        is_daily = _daily_fit(cpu, days, snapshot) >= tuning.daily_fit
    if len(daily := np.flatnonzero(is_daily)):

        def column(days_ago: Indexes, ahead_s: Floats | float) -> Indexes:
            ages = np.rint((days_ago * DAY_S - ahead_s) / snapshot.interval).astype(np.intp)
            return (samples - 1 - ages).clip(0, samples - 1)

        then = cpu[np.ix_(daily, column(np.arange(days + 1), 0))]
        # Multiples of irrational numbers cover days and hours evenly, and unlike each other.
        of_days, of_hours = np.outer([2**0.5, 0.5 + 5**0.5 / 2], 1 + np.arange(len(ages))) % 1
        day_weights = _day_weights(then, tuning.same_weekday)
        days_ago = 1 + day_weights.cumsum().searchsorted(of_days).clip(max=days - 1)
        ahead_s = tuning.horizon_s * of_hours**2
        cores[daily] = cpu[np.ix_(daily, column(days_ago, ahead_s))]

        # A server that has been busier than on that day stays so, for as long as it has been.
        back_s = tuning.horizon_s * np.linspace(0, 1, _LEVEL_POINTS, endpoint=False) ** 2
        before = cpu[daily[:, None, None], column(np.arange(days + 1)[:, None], -back_s)]
        level = np.nancumsum(before, axis=2) + 1e-9
        ratio = (level[:, :1] / level).clip(1 / tuning.day_ratio, tuning.day_ratio)
        ratio = ratio[:, days_ago, (of_hours * _LEVEL_POINTS).astype(np.intp)]
        cores[daily] *= 1 + (ratio - 1) * (1 - of_hours**2)
    history_s = samples * snapshot.interval
    return Moments(
        cores,
        counts / COUNT,
        is_daily,
        days_ago,
        ahead_s,
        history_s,
        int((ages * snapshot.interval < DAY_S).sum()),
    )


def _daily_fit(cpu: Floats, days: int, snapshot: Snapshot) -> Floats:
    """For each server, the share of its variation that has the shape of its other days.

    A day may have that shape at any height, so weekends and holidays spoil nothing.
    """
    step_s = DAY_S / _PROFILE_POINTS
    # On the clock's own marks, so that the answer does not flicker from audit to audit.
    ages_s = snapshot.time.timestamp() % step_s + step_s * np.arange(days * _PROFILE_POINTS)
    columns = (cpu.shape[1] - 1 - np.rint(ages_s / snapshot.interval).astype(np.intp)).clip(0)
    by_day = cpu.take(columns, axis=1).astype(np.float32).reshape(len(cpu), days, _PROFILE_POINTS)
    missing = np.isnan(by_day)
    by_day[missing] = 0
    by_day -= by_day.sum(axis=2, keepdims=True) / np.maximum((~missing).sum(2, keepdims=True), 1)
    by_day[missing] = 0
    others = by_day.sum(axis=1, keepdims=True) - by_day
    shared = np.einsum("sdt,sdt->sd", by_day, others).clip(0) ** 2
    explained = shared / (np.einsum("sdt,sdt->sd", others, others) + 1e-9)
    return explained.sum(axis=1) / (np.einsum("sdt,sdt->s", by_day, by_day) + 1e-9)


def _day_weights(at_this_hour: Floats, same_weekday: float) -> Floats:
    """Given today's samples and each earlier day's: most to days like today, and to its weekday."""
    differences = (at_this_hour[:, 1:] - at_this_hour[:, :1]) ** 2
    known = (~np.isnan(differences)).sum(axis=0)
    distance = np.nansum(differences, axis=0) / np.maximum(known, 1)
    distance[known == 0] = distance.max()
    # The smallest term keeps a day that matches by chance from silencing all the others.
    weights = 1 / (distance + np.median(distance) / 100 + 1e-9) ** 2
    weights[6:] *= same_weekday
    return weights / weights.sum()
