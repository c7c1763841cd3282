"""How many members of one service each host holds, and what they can serve there."""

import math

import numpy as np

from dsm.core.model.service import Service
from dsm.core.model.usage import Floats, Indexes, Mask
from dsm.core.strategies.scale.contention import Contention
from dsm.core.strategies.scale.members import Members
from dsm.core.strategies.scale.parameters import ScalePolicy
from dsm.core.strategies.scale.queueing import TOLERANCE, Queue, highest_rate


class Layout:
    def __init__(
        self, service: Service, members: Members, contention: Contention, policy: ScalePolicy
    ) -> None:
        self.service, self.policy = service, policy
        self._contention = contention
        self._own = contention.share_of(members)
        self.counts: Indexes = self._own[2].astype(np.intp)
        self.unplaced = len(members.running) - int(self.counts.sum())  # Nova is still choosing.

        # No number of members answers faster than an idle one. Then keep them half busy.
        self.deadline_is_possible = service.deadline * service.service_rate > 1 + TOLERANCE
        self._deadline = service.deadline if self.deadline_is_possible else 2 / service.service_rate
        self.unhindered = Queue(service.service_rate, int(service.memory_mb / service.task_mb))
        self.member_rate = self._highest_rate(self.unhindered)

    @property
    def size(self) -> int:
        return int(self.counts.sum()) + self.unplaced

    @property
    def hosts(self) -> Indexes:
        return np.flatnonzero(self.counts)

    @property
    def outage(self) -> float:
        """Bs, the chance that all the hosts used fail."""
        return math.exp(min(float(self._log_outage(self.counts[self.hosts]).sum()), 0))

    def add(self, host: int) -> None:
        self.counts[host] += 1
        size = (self.service.vcpus, self.service.memory_mb, 1)
        self._own[:, host] += size
        self._contention.used[:, host] += size

    def remove(self, host: int) -> None:
        self.counts[host] -= 1

    def members_for(self, rate: float) -> int:
        """How many unhindered members the rate needs."""
        return math.ceil(rate / self.member_rate) if self.member_rate else self.service.max

    def capacity(self, without_one_on: int = -1) -> float:
        """The highest total rate at which the goals hold."""
        counts = self.counts[self.hosts] - (self.hosts == without_one_on)
        limits = self.limits(self.hosts, counts)
        if self.policy.even_split:
            slowest = float(limits[counts > 0].min(initial=self.member_rate))
            return slowest * (counts.sum() + self.unplaced)
        return float(limits @ counts) + self.unplaced * self.member_rate

    def limits(self, hosts: Indexes, counts: Indexes) -> Floats:
        """The highest rate for one member on each of `hosts`, if they held `counts`."""
        limits = np.full(len(hosts), self.member_rate)
        slowed = self.is_oversold(hosts, counts)
        if slowed.any():
            queues = self.queues(hosts[slowed], counts[slowed])
            limits[slowed] = [self._highest_rate(queue) for queue in queues]
        return limits

    def queues(self, hosts: Indexes, counts: Indexes) -> list[Queue]:
        """Overselling: μ falls by CPUs over vCPUs, and all servers share a lack of memory."""
        cores, memory_mb, servers = self._wanted(hosts, counts)
        cpus = self._contention.cpus[hosts]
        # Rounded, so that a large cloud has few different queues to solve.
        speeds = (cpus / np.maximum(cores, cpus)).round(3).clip(0.001)
        lacking_mb = np.maximum(memory_mb - self._contention.memory_mb[hosts], 0)
        left_mb = np.maximum(self.service.memory_mb - lacking_mb / np.maximum(servers, 1), 0)
        rates, slots = speeds * self.service.service_rate, left_mb / self.service.task_mb
        return list(map(Queue, rates.tolist(), map(int, slots)))

    def is_oversold(self, hosts: Indexes, counts: Indexes, at_worst: bool = False) -> Mask:
        cores, memory_mb, _ = self._wanted(hosts, counts, at_worst) * (1 - TOLERANCE)
        physical = self._contention
        return (cores > physical.cpus[hosts]) | (memory_mb > physical.memory_mb[hosts])

    def spare_cores(self, hosts: Indexes) -> Floats:
        cores, _, _ = self._wanted(hosts, self.counts[hosts], at_worst=True)
        return self._contention.cpus[hosts] - cores

    def is_stable(self, hosts: Indexes, change: int) -> Mask:
        """Whether Bs would be within its bound with `change` more members on each host."""
        now = self.counts[hosts]
        others = self._log_outage(self.counts[self.hosts]).sum() - self._log_outage(now)
        bound = math.log(self.policy.max_outage) + TOLERANCE
        return others + self._log_outage(now + change) <= bound

    def is_spread(self, hosts: Indexes, change: int) -> Mask:
        """Whether the service would span enough hosts, likewise."""
        now = self.counts[hosts]
        used = len(self.hosts) - (now > 0) + (now + change > 0)
        return used >= min(self.policy.least_hosts, int(self.counts.sum()) + change)

    def _wanted(self, hosts: Indexes, counts: Indexes, at_worst: bool = False) -> Floats:
        """Cores, MB and servers. A member should find its whole size free whenever it needs it."""
        # `take` is several times quicker than indexing by columns.
        used, own = self._contention.used.take(hosts, axis=1), self._own.take(hosts, axis=1)
        rivals = np.maximum(used - own, 0)
        if at_worst:
            rivals += self._contention.unknown.take(hosts, axis=1)
        return rivals + np.outer((self.service.vcpus, self.service.memory_mb, 1), counts)

    def _highest_rate(self, queue: Queue) -> float:
        return highest_rate(queue, self._deadline, self.policy.max_rejection)

    def _log_outage(self, counts: Indexes) -> Floats:
        return np.log(np.where(counts > 0, counts * self.policy.host_failure, 1))
