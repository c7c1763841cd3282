"""Find a host for a server."""

from collections.abc import Callable, Iterator

import numpy as np

from dsm.core.allocations import Allocations
from dsm.core.model.records import Server
from dsm.core.model.resources import ROUNDING
from dsm.core.model.usage import Floats, Indexes
from dsm.core.reasons import Reason, Room

Score = Callable[[Indexes], Floats]  # Of hosts. The lowest wins, and infinity refuses.

SAMPLE_SIZE = 64


def choose_host(
    cloud: Allocations,
    server: Server,
    hosts: Indexes,
    score: Score,
    random: np.random.Generator | None = None,
) -> int | None:
    """Of the hosts that are allowed, and that its soft groups like best, the one that scores best.

    With `random`, a sample that holds any such host settles it, so that the search costs about
    the same in a cloud of any size.
    """
    for sample in widening(hosts, random) if random else [hosts]:
        candidates = sample[cloud.allowed(server, sample)]
        if not len(candidates):
            continue
        if (host := best_host(cloud, server, candidates, score(candidates))) is not None:
            return host
    return None


def best_host(cloud: Allocations, server: Server, hosts: Indexes, scores: Floats) -> int | None:
    """As `choose_host`, of hosts that are known to be allowed."""
    if not len(hosts):
        return None
    if cloud.groups(server):
        preference = np.where(scores < np.inf, cloud.preference(server, hosts), -np.inf)
        scores = np.where(preference == preference.max(), scores, np.inf)
    return int(hosts[best]) if scores[best := scores.argmin()] < np.inf else None


def why_no_host(cloud: Allocations, server: Server, hosts: Indexes) -> Reason | None:
    """What the nearest of `hosts` lacks, unless it would take the server."""
    hosts = hosts[hosts != cloud.host_of(server)]
    if not len(hosts):
        return Room.NO_HOST_SERVES()
    demand = cloud.demand(server)[:, None]
    room = np.minimum(cloud.free[:, hosts], cloud.resources.max_unit[:, hosts]).clip(0)
    short = ((demand - room).clip(0) / np.maximum(demand, ROUNDING)).sum(axis=0)
    host = int(hosts[np.lexsort((short, ~cloud.suits(server, hosts)))[0]])
    causes = cloud.refusals(server, host)
    return Room.NEAREST(host=cloud.name(host), causes=causes) if causes else None


def widening(hosts: Indexes, random: np.random.Generator) -> Iterator[Indexes]:
    """Ever larger samples, and then all."""
    stride = len(hosts) // SAMPLE_SIZE
    while stride > 1:
        yield hosts[int(random.random() * stride) :: stride]
        stride //= 8
    yield hosts
