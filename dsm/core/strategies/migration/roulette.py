"""Draw a destination by chance, so that servers do not herd."""

import numpy as np

from dsm.core.load.forecast import NOW
from dsm.core.model.usage import Floats, Indexes
from dsm.core.strategies.migration.planner import Planner


def roulette(cloud: Planner, server: int, hosts: Indexes) -> Floats:
    """Scores of which each host's is the lowest with a chance in line with its match degree."""
    need, sizes = cloud.forecast.servers[server, :NOW], cloud.thresholds.sizes
    mix = need / sizes[cloud.placement[server]] + 1e-12
    left = cloud.thresholds.usable[hosts] - cloud.load[hosts, :NOW]
    match_degree = 1 - need / np.maximum(left, 1e-12) @ (mix / mix.sum())
    return cloud.random.exponential(size=len(hosts)) / np.maximum(match_degree, 1e-12)
