"""Which hosts are hot and which are low: a sliding window raises the alarm, a forecast confirms."""

import datetime

import numpy as np

from dsm.core.load.forecast import MOMENTS, NOW
from dsm.core.load.samples import CPU, MEMORY
from dsm.core.model.usage import Floats, Indexes, Mask, latest
from dsm.core.reasons import Move, Reason
from dsm.core.strategies.migration.planner import Planner

LOW_SAMPLES = 3


def hot_hosts(cloud: Planner) -> Indexes:
    """Those that are near the threshold or over, or are expected to be soon. The hottest first."""
    (needed, window), margin = cloud.tuning.alarm, cloud.tuning.margin
    past, relative = _window(cloud, window), cloud.relative(cloud.all_hosts)
    is_hot = ((past > 1 - margin).sum(axis=1) >= needed) & (latest(past)[0] > 1 - margin)
    # A steady host needs no margin, and one sample alone, which may be a spike, widens none.
    high = np.sort(np.nan_to_num(past), axis=1)[:, -needed:].min(axis=1, initial=np.inf)
    recent_range = high - np.fmin.reduce(past, axis=1, initial=1)
    is_hot &= relative[:, :NOW].max(axis=1) > 1 - recent_range.clip(0, margin)
    will_be = (relative[:, MOMENTS][:, cloud.soon] > 1).sum(axis=1) >= needed
    hot = np.flatnonzero(cloud.in_service & cloud.samples.host_is_measured & (is_hot | will_be))
    return hot[np.argsort(-cloud.risk(relative[hot]), kind="stable")]


def is_over(cloud: Planner, host: int) -> bool:
    """Whether the host is past the threshold as things stand, and by no mere spike."""
    cores, memory, network, now = cloud.relative(host)[: MOMENTS.start].tolist()
    surely = cloud.samples.surely_held_mb[host] / cloud.thresholds.limits[host, MEMORY]
    is_busy = max(now, cores) > 1 and min(now, cores) > 1 - cloud.tuning.margin / 4
    return is_busy or max(min(memory, surely), network) > 1


def low_hosts(cloud: Planner) -> Mask:
    """With no lower threshold every host is low, as long as the rest can take its load."""
    if (threshold := cloud.lower_threshold) is None:
        return np.ones_like(cloud.in_service)
    limit = threshold / cloud.parameters.upper_threshold
    alarm = (_window(cloud, LOW_SAMPLES) < limit).all(axis=1)
    return alarm & (cloud.relative(cloud.all_hosts)[:, :NOW].max(axis=1) < limit)


def why_hot(cloud: Planner, host: int) -> Reason:
    """What is expected of the host, and on what grounds."""
    name, moments = cloud.name(host), cloud.forecast.moments
    relative = cloud.relative(host)
    over = (relative[MOMENTS] > 1) & cloud.soon
    if relative[:NOW].max() > 1 - cloud.tuning.margin or not over.any():
        return Move.HOT(host=name, load=cloud.describe(host))

    # The first moment that is about as bad as any.
    worst_ones = over & (relative[MOMENTS] >= relative[MOMENTS][over].max() - cloud.tuning.margin)
    worst = np.lexsort((-relative[MOMENTS], moments.ahead_s, ~worst_ones))[0]
    share = round(float(relative[MOMENTS][worst] * cloud.parameters.upper_threshold), 4)
    servers = np.array(cloud.residents[host], np.intp)
    loads = cloud.forecast.servers[servers]
    rise = loads[:, MOMENTS][:, worst] - loads[:, CPU]
    if rise[moments.is_daily[servers]].sum() < rise.sum() / 2:
        return Move.PEAKS(host=name, share=share, hours=round(moments.history_s / 3600))
    time = cloud.snapshot.time + datetime.timedelta(seconds=moments.ahead_s[worst])
    clock = f"{time.astimezone(datetime.timezone.utc):%H:%M}"
    return Move.RISES(host=name, share=share, time=clock, days=len(set(moments.days_ago[over])))


def _window(cloud: Planner, count: int) -> Floats:
    """Each host's highest load over its threshold at each of the last samples, or NaN."""
    past = cloud.samples.hosts
    # The newest column may be one that the source has not filled yet.
    measured = np.flatnonzero(~np.isnan(past.cpu).all(axis=0))[-count:]
    amounts = np.stack([meter[:, measured].T for meter in past], axis=-1)
    # Meters do not arrive together, so the others' newest sample stands in for a late one.
    others = amounts[..., MEMORY:]
    np.copyto(others, np.nan_to_num(cloud.samples.hosts_now[MEMORY:].T), where=np.isnan(others))
    if not cloud.samples.host_memory_is_measured:  # A guess raises no alarm.
        amounts[..., MEMORY] = cloud.samples.surely_held_mb
    return cloud.thresholds.relative(amounts, cloud.all_hosts).max(axis=-1).T
