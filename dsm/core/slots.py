"""Count the servers of each size that fit, which spares most trials of a host's loss."""

import collections
import itertools

import numpy as np

from dsm.core.allocations import Allocations
from dsm.core.model.resources import MEMORY_MB, ROUNDING
from dsm.core.model.usage import Floats, Indexes


def doubtful_servers(cloud: Allocations, hosts: Indexes, spare_hosts: int) -> list[int]:
    """Those that might be stranded if any `spare_hosts` of the hosts failed.

    A server is safe if the hosts that it may use have more slots of its size than the lost
    hosts take with them, and than the larger servers from those could spoil.
    """
    residents = [cloud.residents[host] for host in hosts.tolist()]
    servers = np.fromiter(itertools.chain.from_iterable(residents), np.intp)
    if not len(servers):
        return []
    home = np.repeat(np.arange(len(hosts)), list(map(len, residents)))
    sizes, size = distinct_sizes(_rounded_up(cloud.resources.demand[:, servers]))
    slots = cloud.count_slots(sizes, hosts)  # By size and host.
    most = slots.max(axis=1)

    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.where(sizes[:, :, None] > 0, sizes[:, None] / sizes[:, :, None], 0)
    # Rounding can swap two servers of about the same memory, so those count either way.
    earlier = sizes[MEMORY_MB] >= sizes[MEMORY_MB][:, None]
    spoiled = np.minimum(np.ceil(ratios.max(axis=0) - ROUNDING), most[:, None] + 1) * earlier
    counts = np.zeros_like(slots)
    np.add.at(counts, (size, home), 1)
    lost = slots + spoiled @ counts
    spare = -lost[size, home] - (spare_hosts - 1) * lost.max(axis=1)[size]

    records = [cloud.snapshot.servers[server] for server in servers.tolist()]
    alike = collections.defaultdict(list)
    for position, record in enumerate(records):
        alike[id(cloud.constraints.eligible(record))].append(position)
        for group in cloud.groups(record):
            if group.policy == "anti-affinity":
                spare[position] -= (len(group.members) - 1) * most[size[position]]
            elif group.policy == "affinity" and len(group.members) > 1:
                spare[position] = -np.inf
    for positions in alike.values():
        eligible = cloud.constraints.eligible(records[positions[0]])
        if len(eligible) < 2:  # Nothing could be done for them.
            spare[positions] = 0
        else:
            spare[positions] += slots[:, positions_in(hosts, eligible)].sum(1)[size[positions]]
    return servers[spare < 0].tolist()


def _rounded_up(amounts: Floats) -> Floats:
    """To three binary digits. Usual flavors stay exact, and odd ones make few different sizes."""
    mantissa, exponent = np.frexp(amounts)
    return np.ldexp(np.ceil(mantissa * 8) / 8, exponent)


def distinct_sizes(columns: Floats) -> tuple[Floats, Indexes]:
    """The different columns, smallest first, and the number of each among them."""
    order = np.lexsort((*columns, columns[MEMORY_MB]))
    ordered, first = columns[:, order], np.ones(len(order), bool)
    first[1:] = (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)
    number = np.empty_like(order)
    number[order] = first.cumsum() - 1
    return ordered[:, first], number


def positions_in(ordered: Indexes, wanted: Indexes) -> Indexes:
    """Where those of `wanted` stand that are in `ordered`."""
    left = ordered.searchsorted(wanted)
    return left[left < ordered.searchsorted(wanted, side="right")]
