"""Which hosts are hot and which are low: a sliding window raises the alarm, a forecast confirms."""

import numpy as np

from dsm.core.load.samples import MAX_AGE
from dsm.core.migration.load import MEMORY
from dsm.core.migration.parameters import ConsolidateParameters
from dsm.core.migration.projection import Projection
from dsm.core.model.usage import Floats, Indexes, Mask, last_columns, latest

LOW_SAMPLES = 3


def hot_hosts(cloud: Projection) -> Indexes:
    """The hottest first."""
    policy = cloud.policy
    window = _window(cloud, policy.window)
    alarm = (window > policy.alarm_level).sum(axis=0) >= policy.alarm_samples
    # The forecast lags when the load has just gone, as when a busy server is deleted.
    alarm &= latest(window.T)[0] > policy.alarm_level
    pressure = cloud.pressure(cloud.rules.all_hosts, policy.hot_margin)
    hot = np.flatnonzero(cloud.awake & alarm & (pressure > 1))
    return hot[np.argsort(-pressure[hot], kind="stable")]


def over_just_now(cloud: Projection) -> Mask:
    """It may be a spike, which moves nothing off a host, but it is no time to add to it."""
    return latest(_window(cloud, MAX_AGE + 1).T)[0] > 1


def low_hosts(cloud: Projection) -> Mask:
    """With no lower threshold every host is low, as long as the rest can take its load."""
    parameters, threshold = cloud.parameters, cloud.policy.lower_threshold
    if isinstance(parameters, ConsolidateParameters) and parameters.lower_threshold is not None:
        threshold = parameters.lower_threshold
    if threshold is None:
        return np.ones_like(cloud.awake)
    limit = threshold / parameters.upper_threshold
    alarm = (_window(cloud, LOW_SAMPLES) < limit).all(axis=0)
    return alarm & (cloud.pressure(cloud.rules.all_hosts) < limit)


def _window(cloud: Projection, samples: int) -> Floats:
    """Every host's pressure at each of the last samples, or NaN where it had none."""
    past = cloud.load.past
    # The newest column may be one that the source has not filled yet.
    measured = np.flatnonzero(~np.isnan(past.cpu).all(axis=0))
    cpu, memory, network = (last_columns(meter[:, measured], samples).T for meter in past)
    # Meters do not arrive together, so the others' newest sample stands in for a late one.
    memory, network = (np.where(np.isnan(m), latest(m.T)[0], m) for m in (memory, network))
    amounts = np.array([cpu, np.nan_to_num(memory), np.nan_to_num(network)])
    amounts[MEMORY, :, cloud.load.memory_is_assumed] = 0
    return cloud.limits.gauge(amounts, cloud.rules.all_hosts).max(axis=0)
