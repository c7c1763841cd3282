"""Hold a load against a host's thresholds."""

from collections.abc import Sequence

import numpy as np

from dsm.core.migration.load import LEVEL, VARIANCE
from dsm.core.migration.parameters import BalanceParameters
from dsm.core.migration.policy import Policy
from dsm.core.model.records import Host
from dsm.core.model.usage import Floats, Indexes, Mask


class Limits:
    """In every method, the last axis of a load runs over `hosts`."""

    def __init__(
        self, hosts: Sequence[Host], parameters: BalanceParameters, policy: Policy
    ) -> None:
        sizes = [(host.cpus, host.memory_mb, host.network_mbps or np.inf) for host in hosts]
        reserved = [(host.reserved_cpus, host.reserved_memory_mb, 0) for host in hosts]
        self.sizes = np.array(sizes, float).reshape(-1, 3).T.copy()
        self._usable = self.sizes - np.array(reserved, float).reshape(-1, 3).T
        upper = parameters.upper_threshold
        self.thresholds = np.array([upper, parameters.memory_threshold or upper, upper])
        gauges = np.array(policy.gauges, float)
        self._gauges = gauges / (gauges @ self.thresholds)[:, None]
        self._error_scale = policy.error_scale

    def gauge(self, amounts: Floats, hosts: Indexes) -> Floats:
        """Turn cores, MB and Mbit/s into the policy's loads, on which 1 is the threshold."""
        shares = amounts / _for_hosts(self.sizes, hosts, like=amounts)
        loads: Floats = self._gauges @ shares.reshape(3, -1)
        return loads.reshape(len(loads), *shares.shape[1:])

    def pressure(self, load: Floats, hosts: Indexes, margin: float = 0) -> Floats:
        """The highest gauge, with `margin` standard deviations added to the forecast."""
        amounts = load[LEVEL] + margin * np.sqrt(load[VARIANCE]) if margin else load[LEVEL]
        return self.gauge(amounts, hosts).max(axis=0)

    def overload(self, load: Floats, hosts: Indexes) -> Floats:
        """The mean excess over the threshold, if errors are logistic: real load has long tails."""
        excess = self.gauge(load[LEVEL], hosts) - 1
        scale = self._error_scale * self.gauge(np.sqrt(load[VARIANCE]), hosts) + 1e-12
        return (scale * np.logaddexp(0, excess / scale)).sum(axis=0)

    def cpu_is_over(self, cores: Floats, hosts: Indexes) -> Mask:
        """Whether the cores alone would pass the threshold."""
        return cores * self._gauges[0, 0] > self.sizes[0, hosts]

    def left(self, load: Floats, hosts: Indexes) -> Floats:
        """Of each resource, the total less what is used and what is reserved."""
        return _for_hosts(self._usable, hosts, like=load[LEVEL]) - load[LEVEL]

    def fits(self, load: Floats, hosts: Indexes) -> Mask:
        return self.left(load, hosts).min(axis=0) >= 0


def _for_hosts(table: Floats, hosts: Indexes, like: Floats) -> Floats:
    columns = table.take(hosts, axis=1)
    return columns if like.ndim == 2 else columns[:, None]
