"""Find a host for a server, and a way to empty a host."""

from collections.abc import Callable, Iterator

import numpy as np

from dsm.core.allocations import Allocations
from dsm.core.model.records import Server
from dsm.core.model.usage import Floats, Indexes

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
        scores = score(candidates)
        if cloud.groups(server):
            preference = np.where(scores < np.inf, cloud.preference(server, candidates), -np.inf)
            scores = np.where(preference == preference.max(), scores, np.inf)
        if scores[best := scores.argmin()] < np.inf:
            return int(candidates[best])
    return None


def widening(hosts: Indexes, random: np.random.Generator) -> Iterator[Indexes]:
    """Ever larger samples, and then all."""
    stride = len(hosts) // SAMPLE_SIZE
    while stride > 1:
        yield hosts[int(random.random() * stride) :: stride]
        stride //= 8
    yield hosts
