"""Keep enough room awake, in every pool, to lose `spare_hosts` hosts or to boot as much."""

import numpy as np

from dsm.core.migration.load import CPU, LEVEL, MEMORY
from dsm.core.migration.pools import Pools
from dsm.core.migration.projection import Projection
from dsm.core.model.usage import Floats, Indexes, Mask
from dsm.core.rules import ROUNDING

# Room is counted in these ways, and then as free vCPUs, MB and GB. Slots are typical servers, so
# that slivers of hosts count for nothing.
HOSTS, SLOTS, IDLE, SAFE = 0, 1, slice(2, 4), slice(4, 6)
_USE = slice(CPU, MEMORY + 1)


class Spare:
    """The room of each pool beyond what it has to keep, counting only the `counted` hosts.

    Without its largest hosts, a pool must still have the allocations and the hardware for all of
    its load, and stay under the threshold with the servers that cannot leave it.
    """

    def __init__(self, cloud: Projection, pools: Pools, spare_hosts: int, counted: Mask) -> None:
        self._cloud, self._pools = cloud, pools
        sizes = cloud.rules.sizes
        self._slot = np.median(sizes, axis=1)[:, None] if sizes.size else np.zeros((3, 1))
        self.when_empty = self._room(cloud.rules.all_hosts, empty=True)
        self._rooms = self._room(cloud.rules.all_hosts) * counted

        self._confined = self._confined_load(counted)
        needed = np.zeros((len(self._rooms), len(pools.names)))
        for pool, hosts in enumerate(pools.hosts):
            rooms = np.sort(self.when_empty[:, hosts & counted], axis=1)
            needed[:, pool] = rooms[:, ::-1][:, :spare_hosts].sum(axis=1)
        needed[HOSTS] = spare_hosts + pools.spread
        needed[SAFE] += self._confined[LEVEL]
        self._needed = needed
        self.excess = self._rooms @ pools.hosts.T - needed

    def short_pools(self) -> Mask:
        return self.excess.min(axis=0) < -ROUNDING

    def could_lose(self, host: int, excess: Floats) -> bool:
        """Whether the sums allow the host's load to be spread over the rest, with a margin."""
        pools = self._pools.hosts[:, host]
        left = excess[:, pools] - self.when_empty[:, host, None]
        totals = left + self._needed[:, pools]
        level, variance = self._confined[..., pools]
        margin = self._cloud.policy.drain_margin * np.sqrt(variance * totals[HOSTS].clip(0))
        return bool((left > -ROUNDING).all() and (totals[SAFE] > level + margin - ROUNDING).all())

    def surplus(self, candidates: list[int]) -> Mask:
        """As many of the first candidates as the sums allow to be parked together."""
        excess, chosen = self.excess.copy(), np.zeros_like(self._cloud.awake)
        for host in candidates:
            if self.could_lose(host, excess):
                excess -= self.when_empty[:, host, None] * self._pools.hosts[:, host]
                chosen[host] = True
        return chosen

    def recount(self, hosts: Indexes, awake: Mask) -> bool:
        """Accept the hosts' new state, unless it takes room from a pool that has too little."""
        rooms = self._room(hosts) * awake
        change = (rooms - self._rooms[:, hosts]) @ self._pools.hosts[:, hosts].T
        if ((change < -ROUNDING) & (self.excess + change < -ROUNDING)).any():
            return False
        self._rooms[:, hosts] = rooms
        self.excess += change
        return True

    def _room(self, hosts: Indexes, empty: bool = False) -> Floats:
        cloud = self._cloud
        free = (cloud.rules.capacity if empty else cloud.rules.free).take(hosts, axis=1)
        asked = self._slot[:, 0] > 0
        slots = np.floor(free[asked] / self._slot[asked] + ROUNDING).min(axis=0, initial=1e6)
        size = cloud.limits.sizes[_USE].take(hosts, axis=1)
        idle = size if empty else size - cloud.load.of(hosts)[LEVEL, _USE]
        safe = size * cloud.limits.thresholds[_USE, None]
        return np.vstack([np.ones(len(hosts)), slots.clip(0), idle, safe, free.clip(0)])

    def _confined_load(self, counted: Mask) -> Floats:
        """By pool: its hosts' load, less that of the servers that could run elsewhere."""
        cloud, pools = self._cloud, self._pools
        hosts = pools.hosts & counted
        load = cloud.load.hosts[:, _USE] @ hosts.T
        where = cloud.snapshot.placement
        for pool in np.flatnonzero(~pools.confines.all(axis=1)):
            roams = hosts[pool, where] & (where >= 0) & ~pools.confines[pool, pools.server_class]
            if roams.any():
                load[..., pool] -= cloud.load.servers[:, _USE, roams].sum(axis=2)
        return load.clip(0)


def wake_for_spare_room(cloud: Projection, pools: Pools, spare_hosts: int) -> None:
    """A host with no samples counts as idle here, so that missing data wakes nothing."""
    while spare_hosts and len(parked := cloud.wakeable()):
        short = Spare(cloud, pools, spare_hosts, counted=cloud.awake).short_pools()
        helps = pools.hosts[:, parked] & short[:, None]
        if not helps.any():
            return
        best = helps.sum(axis=0).argmax()
        pool = pools.names[helps[:, best].argmax()]
        cloud.wake(int(parked[best]), f"There is too little spare room in {pool}.")
