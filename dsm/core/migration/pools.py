"""The sets of hosts in which room has to be kept."""

import collections
from typing import NamedTuple

import numpy as np

from dsm.core.model.snapshot import NO_HOST, Snapshot
from dsm.core.model.usage import Indexes, Mask
from dsm.core.rules import Rules


class Pools(NamedTuple):
    names: list[str]
    hosts: Mask  # By pool and host.
    confines: Mask  # By pool and class of server: such a server cannot leave the pool.
    server_class: Indexes
    spread: Indexes  # By pool: the hosts that its widest anti-affinity group takes.


def find_pools(snapshot: Snapshot, rules: Rules) -> Pools:
    """The cloud, what a new server may ask for, and what present servers are confined to."""
    members = collections.defaultdict(list)
    for index, host in enumerate(snapshot.hosts):
        for name in (
            "the cloud",
            *([f"zone {host.zone}"] if host.zone else []),
            *([f"cell {host.cell}"] if host.cell else []),
            *(f"aggregate {aggregate}" for aggregate in sorted(host.aggregates)),
            *(f"the hosts with {t}" for t in sorted(host.traits) if t.startswith("CUSTOM_")),
        ):
            members[name].append(index)
    named = {name: np.isin(rules.all_hosts, hosts) for name, hosts in members.items()}

    classes: dict[int, int] = {}
    confinements: list[Mask] = []
    server_class = []
    for server in snapshot.servers:
        confinement = rules.confinement(server)
        if id(confinement) not in classes:
            classes[id(confinement)] = len(confinements)
            confinements.append(confinement)
            if server.host is not None:
                named[f"the hosts that {server.label} may run on"] = confinement
        server_class.append(classes[id(confinement)])

    distinct = {mask.tobytes(): name for name, mask in reversed(named.items())}
    names = list(distinct.values())
    hosts = np.array([named[name] for name in names], bool).reshape(len(names), -1)
    confines = np.array([~(~hosts & mask).any(axis=1) for mask in confinements], bool)
    confines = confines.reshape(-1, len(names)).T

    spread = np.zeros(len(names), np.intp)
    for group in snapshot.groups:
        if group.policy == "anti-affinity":
            known = [snapshot.server_index[m] for m in group.members if m in snapshot.server_index]
            placed = [server_class[s] for s in known if snapshot.placement[s] != NO_HOST]
            spread = np.maximum(spread, -(-confines[:, placed].sum(axis=1) // group.max_per_host))
    return Pools(names, hosts, confines, np.array(server_class, np.intp), spread)
