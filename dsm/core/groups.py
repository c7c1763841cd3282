"""What a server group or a scaled service says of a host, given where the other members are."""

from collections.abc import Iterator, Mapping

import numpy as np

from dsm.core.model.records import Group
from dsm.core.model.service import Service
from dsm.core.model.usage import Floats, Indexes, Mask
from dsm.core.reasons import Reason, Rule

Others = Mapping[int, int]  # How many of the other members each host holds.


def refusals(group: Group, others: Others, hosts: Indexes) -> Iterator[tuple[Reason, Mask]]:
    if group.policy == "affinity":
        # A hint is met by any of the servers that it names.
        wanted = min(len(others), 1) if group.carrier else sum(others.values())
        yield Rule.BREAKS_AFFINITY(), _on(others, hosts) < wanted
    elif group.policy == "anti-affinity":
        full = {host: 1 for host, count in others.items() if count >= group.max_per_host}
        yield Rule.BREAKS_ANTI_AFFINITY(), _on(full, hosts) > 0


def preference(group: Group, others: Others, hosts: Indexes) -> Floats:
    sign = {"soft-affinity": 1.0, "soft-anti-affinity": -1.0}.get(group.policy, 0.0)
    return sign * _on(others, hosts).astype(float)


def crowds(service: Service, others: Others, source: int, hosts: Indexes) -> Mask:
    """Whether a member's move would leave its service on one host, or past its outage bound.

    A move that makes neither worse is never refused.
    """
    host_failure, max_outage = service.host_failure, service.max_outage
    there = _on(others, np.append(hosts, source))
    used = len(others) + (there == 0)
    # Bs is the product, over the hosts used, of their members times ξ.
    factor = np.where(there > 0, (there + 1) / np.maximum(there, 1), host_failure)
    log_outage = np.log(factor) + np.log(np.array(list(others.values())) * host_failure).sum()
    bound = max(np.log(max_outage), log_outage[-1]) + 1e-9
    return ((used < min(2, used[-1])) | (log_outage > bound))[:-1]


def _on(others: Others, hosts: Indexes) -> Indexes:
    if not others:
        return np.zeros(len(hosts), np.intp)
    occupied, counts = np.array(sorted(others.items())).T
    nearest = occupied.searchsorted(hosts).clip(max=len(occupied) - 1)
    return counts[nearest] * (occupied[nearest] == hosts)
