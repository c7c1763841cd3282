"""Choose among the hosts that could take a server."""

from collections.abc import Iterator

import numpy as np

from dsm.core.migration.load import LEVEL
from dsm.core.migration.projection import Projection
from dsm.core.model.usage import Indexes

SAMPLE_SIZE = 64


def widening(cloud: Projection, hosts: Indexes) -> Iterator[Indexes]:
    """A random sample, then all. So a move costs about the same in a cloud of any size."""
    if len(hosts) > SAMPLE_SIZE:
        start = cloud.random.integers(len(hosts))
        stride = len(hosts) // SAMPLE_SIZE
        yield hosts.take(start + stride * np.arange(SAMPLE_SIZE), mode="wrap")
    if len(hosts):
        yield hosts


def spin_roulette(cloud: Projection, server: int, hosts: Indexes) -> int:
    """Draw a host with a chance in line with its match degree, so that servers do not herd."""
    need = cloud.load.servers[LEVEL, :, server]
    mix = need / cloud.limits.sizes[:, cloud.snapshot.placement[server]] + 1e-12
    demand = need[:, None] / np.maximum(cloud.limits.left(cloud.load.of(hosts), hosts), 1e-12)
    match_degree = 1 - mix / mix.sum() @ demand
    wheel = np.maximum(match_degree, 1e-12).cumsum()
    return int(hosts[wheel.searchsorted(cloud.random.random() * wheel[-1])])
