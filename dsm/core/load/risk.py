"""Hold loads against hosts' thresholds."""

from collections.abc import Sequence

import numpy as np

from dsm.core.load.forecast import MOMENTS, NOW
from dsm.core.load.samples import CPU, MEMORY, NETWORK
from dsm.core.model.records import Host
from dsm.core.model.usage import Floats, Indexes, Mask
from dsm.core.tuning import Tuning


class Thresholds:
    """In every method, a load's last axis is as in `Forecast`, and the one before is `hosts`."""

    def __init__(
        self, hosts: Sequence[Host], upper: float, memory: float, moments: Floats, tuning: Tuning
    ) -> None:
        self.upper, self.memory, self._blends = upper, memory, tuning.blends
        sizes = [(host.cpus, host.memory_mb, host.network_mbps or np.inf) for host in hosts]
        reserved = [(host.reserved_cpus, host.reserved_memory_mb, 0) for host in hosts]
        self.sizes = np.array(sizes, float).reshape(-1, 3)
        self.usable = self.sizes - np.reshape(reserved, (-1, 3))
        # A host with only dedicated CPUs has them all reserved, and all in use for its servers.
        self.usable[:, CPU] = np.where(self.usable[:, CPU], self.usable[:, CPU], self.sizes[:, CPU])

        resource = [CPU, MEMORY, NETWORK, *[CPU] * (1 + len(moments))]
        self.limits = (self.sizes * [upper, memory, upper])[:, resource].astype(np.float32)
        weights = [tuning.present, 1, 1, 0, *moments * (1 - tuning.present)]
        self.weights = np.array(weights, np.float32)
        self.weights[[MEMORY, NETWORK]] *= not tuning.blends
        # What a host holds in memory barely varies.
        margins = np.where(np.equal(resource, MEMORY), tuning.margin / 10, tuning.margin)
        self._margins = margins.astype(np.float32) + 1e-6

    def relative(self, load: Floats, hosts: Indexes | int) -> Floats:
        """The load over the threshold, so that 1 is the threshold."""
        return self.over(load, self.limits[hosts, : load.shape[-1]])

    def over(self, load: Floats, limits: Floats) -> Floats:
        ratios = load / limits
        if self._blends:
            memory = ratios[..., MEMORY, None] * self.memory
            ratios = (ratios * self.upper + memory) / (self.upper + self.memory)
            ratios[..., MEMORY : NETWORK + 1] = 0
        return ratios

    def risk(self, relative: Floats, weights: Floats | None = None) -> Floats:
        """The mean excess over the threshold, if each load may be off by up to the margin."""
        margins = self._margins
        excess = np.maximum(relative - (1 - margins), 0)
        near = np.minimum(excess, 2 * margins)
        excess += near * (near / (4 * margins) - 1)
        return excess @ (self.weights if weights is None else weights)

    def admits(self, load: Floats, relative: Floats, hosts: Indexes) -> Mask:
        """Whether the load is under the threshold at present, and within what is not reserved."""
        fits = (load[..., :NOW] <= self.usable[hosts]).all(axis=-1)
        return fits & (relative[..., : MOMENTS.start] <= 1).all(axis=-1)
