"""Whether a step that was right when it was planned would do harm now.

These tests are looser than the strategies' own, so that they do not second-guess a fresh plan.
"""

from collections.abc import Iterable

import numpy as np

from dsm.core.plan import Migrate, Park, Plan, Wake
from dsm.core.records import Host
from dsm.core.rules import Rules
from dsm.core.snapshot import Snapshot
from dsm.core.usage import latest


def overload(
    snapshot: Snapshot, server_id: str, destination: str, cpu_limit: float, memory_limit: float
) -> str | None:
    """Says so if the destination would be hot, and worse off than the source is now."""
    server = snapshot.server_index[server_id]
    source, target = snapshot.placement[server], snapshot.host_index[destination]
    hosts, host_use, server_use = snapshot.hosts, snapshot.host_use, snapshot.server_use
    for name, measured, of_servers, sizes, limit in (
        ("CPU", host_use.cpu, server_use.cpu, [h.cpus for h in hosts], cpu_limit),
        ("memory", host_use.memory, server_use.memory, [h.memory_mb for h in hosts], memory_limit),
    ):
        used = np.nan_to_num(latest(of_servers)[0])
        # A host's own samples do not yet show the servers that have just arrived.
        totals = np.fmax(latest(measured)[0], snapshot.sum_by_host(used))
        share = (totals[target] + used[server]) / sizes[target]
        if share > max(limit, totals[source] / sizes[source]):
            return f"it would use {share:.0%} of its {name}"
    return None


def room_counted_on(snapshot: Snapshot, plan: Plan, parked: str) -> tuple[float, float]:
    """The vCPUs and MB that the plan leaves free on a parked host's peers, up to its own size."""
    index, rules = snapshot.host_index, Rules(snapshot)
    host = snapshot.hosts[index[parked]]
    for move in plan.of(Migrate):
        rules.claim(snapshot.servers[snapshot.server_index[move.server]], index[move.destination])
    # Hosts that are to be woken may not be awake yet when this one is parked.
    changing = {step.host for step in plan.steps if isinstance(step, Park | Wake)}
    staying = [index[h.name] for h in _peers(host, snapshot.hosts) if h.name not in changing]
    free = rules.free[:2, staying].clip(0).sum(axis=1)
    vcpus, memory_mb = np.floor(np.minimum(free, host.capacity[:2])).tolist()
    return vcpus, memory_mb


def room_beside(host: Host, hosts: Iterable[Host]) -> tuple[float, float]:
    """The vCPUs and MB free now on its peers, from records that count all allocations as held."""
    free = [
        np.subtract(peer.capacity[:2], (peer.held_vcpus, peer.held_memory_mb)).clip(0)
        for peer in _peers(host, hosts)
    ]
    vcpus, memory_mb = np.reshape(free, (-1, 2)).sum(axis=0).tolist()
    return vcpus, memory_mb


def _peers(host: Host, hosts: Iterable[Host]) -> list[Host]:
    """The hosts in service that could take a new server in its place."""
    place = (host.zone, host.aggregates)
    return [
        other
        for other in hosts
        if other.name != host.name
        and other.enabled
        and other.up
        and (other.zone, other.aggregates) == place
    ]
