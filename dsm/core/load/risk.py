"""Hold loads against hosts' thresholds. A load's last axis is as in `Forecast`."""

import copy
from collections.abc import Sequence

import numpy as np

from dsm.core.load.forecast import MOMENTS, NOW
from dsm.core.load.samples import CPU, MEMORY, NETWORK
from dsm.core.model.records import Host
from dsm.core.model.usage import Floats, Indexes, Mask
from dsm.core.tuning import Tuning


class Thresholds:
    """The axis before a load's last runs over `hosts`."""

    def __init__(
        self, hosts: Sequence[Host], upper: float, memory: float, moments: int, blends: bool
    ) -> None:
        self.upper, self.memory, self._blends = upper, memory, blends
        sizes = [(host.cpus, host.memory_mb, host.network_mbps or np.inf) for host in hosts]
        reserved = [(host.reserved_cpus, host.reserved_memory_mb, 0) for host in hosts]
        self.sizes = np.array(sizes, float).reshape(-1, 3)
        self.usable = self.sizes - np.reshape(reserved, (-1, 3))
        # A host with only dedicated CPUs has them all reserved, and all in use for its servers.
        self.usable[:, CPU] = np.where(self.usable[:, CPU], self.usable[:, CPU], self.sizes[:, CPU])
        limits = (self.sizes * [upper, memory, upper]).astype(np.float32)
        self.limits = limits.take([CPU, MEMORY, NETWORK, *[CPU] * (1 + moments)], axis=1)

    def relative(self, load: Floats, hosts: Indexes | int) -> Floats:
        """The load over the threshold, so that 1 is the threshold."""
        return self.over(load, self.limits.take(hosts, axis=0)[..., : load.shape[-1]])

    def over(self, load: Floats, limits: Floats) -> Floats:
        ratios = load / limits
        if self._blends:
            memory = ratios[..., MEMORY, None] * self.memory
            ratios = (ratios * self.upper + memory) / (self.upper + self.memory)
            ratios[..., MEMORY : NETWORK + 1] = 0
        return ratios

    def admits(self, load: Floats, relative: Floats, hosts: Indexes) -> Mask:
        """Whether the load is under the threshold at present, and within what is not reserved."""
        admitted = relative[..., : MOMENTS.start] <= 1
        admitted[..., :NOW] &= load[..., :NOW] <= self.usable.take(hosts, axis=0)
        return np.all(admitted, axis=-1)


class Risk:
    """The weighted mean square of what lies past the margin's start, so deep overload counts most.

    It is scaled to be, near the threshold, the mean excess of a load that may be off by the margin.
    """

    def __init__(self, moments: Floats, margin: float, tuning: Tuning) -> None:
        margins = np.full(MOMENTS.start + len(moments), margin)
        margins[MEMORY] /= 10  # What a host holds barely varies.
        self._onset = (1 - margins).astype(np.float32)
        shares = [tuning.present, 1, 1, 0, *moments * (1 - tuning.present)]
        self.weights = (shares / np.maximum(4 * margins, 1e-3)).astype(np.float32)
        self.at_threshold = margin / 4  # Of a host whose CPU stays exactly there.

    def __call__(self, relative: Floats) -> Floats:
        excess = np.maximum(relative - self._onset, 0)
        return (excess * excess) @ self.weights

    def without(self, column: int) -> "Risk":
        risk = copy.copy(self)
        risk.weights = np.where(np.arange(len(self.weights)) == column, 0, self.weights)
        return risk
