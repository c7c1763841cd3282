"""The sets of hosts in which room has to be kept."""

import collections
from collections.abc import Hashable

import numpy as np

from dsm.core.allocations import Allocations
from dsm.core.model.usage import Indexes

OWN_TRAITS = "CUSTOM_DSM_"  # Marks that DSM leaves on hosts, which no server asks for.


def find_pools(cloud: Allocations) -> list[Indexes]:
    """Sets of hosts that no server can leave, so that each has to keep its own spare room."""
    places: dict[Hashable, int] = {}
    hosts = cloud.snapshot.hosts
    place = np.array(
        [places.setdefault((h.cell, h.aggregates, h.zone), len(places)) for h in hosts]
    )
    pool = np.arange(len(places))
    placed = (server for server in cloud.snapshot.servers if server.host)
    for eligible in cloud.constraints.eligible_sets(placed):
        if len(joined := np.unique(pool[place[eligible]])) > 1:
            pool[np.isin(pool, joined)] = joined[0]
    members = collections.defaultdict(list)
    for host, number in enumerate(pool[place].tolist() if hosts else ()):
        members[number].append(host)
    return [np.array(one) for one in members.values()]


def find_places(cloud: Allocations, pool: Indexes) -> list[Indexes]:
    """The hosts of each zone, cell and aggregate, and those that share a custom trait."""
    places = collections.defaultdict(list)
    for number in pool.tolist():
        host = cloud.snapshot.hosts[number]
        traits = (t for t in host.traits if t.startswith("CUSTOM_") and OWN_TRAITS not in t)
        shared = (t for t in sorted(traits) if len(cloud.constraints.hosts_with("trait", t)) > 1)
        for place in ((host.cell, host.aggregates, host.zone), *shared, *host.resources):
            places[place].append(number)
    return [np.array(hosts) for hosts in places.values()]
