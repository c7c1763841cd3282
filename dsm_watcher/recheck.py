"""Whether a step that was right when it was planned would do harm now.

These tests are looser than the strategies' own, so that they do not second-guess a fresh plan.
"""

import collections
from collections.abc import Iterable

import numpy as np

from dsm.core.model.plan import Migrate, Park, Plan, Wake
from dsm.core.model.records import Host
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats, latest
from dsm.core.rules import Rules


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


def rooms_counted_on(snapshot: Snapshot, plan: Plan) -> dict[str, list[float]]:
    """For each host to be parked, the vCPUs and MB left free on its peers, up to its own size."""
    index, rules = snapshot.host_index, Rules(snapshot)
    for move in plan.of(Migrate):
        rules.claim(snapshot.servers[snapshot.server_index[move.server]], index[move.destination])
    # Hosts that are to be woken may not be awake yet when another is parked.
    changing = {step.host for step in plan.steps if isinstance(step, Park | Wake)}
    staying = (host for host in snapshot.hosts if host.name not in changing)
    rooms = _rooms((host, rules.free[:2, index[host.name]]) for host in staying)
    return {
        host.name: np.floor(np.minimum(rooms[_place(host)], host.capacity[:2])).tolist()
        for host in (snapshot.hosts[index[park.host]] for park in plan.of(Park))
    }


def room_beside(host: Host, hosts: Iterable[Host]) -> list[float]:
    """The vCPUs and MB free now on its peers, from records that count all allocations as held."""
    rooms = _rooms(
        (other, np.subtract(other.capacity[:2], (other.held_vcpus, other.held_memory_mb)))
        for other in hosts
        if other.name != host.name
    )
    return rooms[_place(host)].tolist()


def _rooms(free_by_host: Iterable[tuple[Host, Floats]]) -> dict[object, Floats]:
    """What the hosts in service have free in each place."""
    rooms: dict[object, Floats] = collections.defaultdict(lambda: np.zeros(2))
    for host, free in free_by_host:
        if host.enabled and host.up:
            rooms[_place(host)] += free.clip(0)
    return rooms


def _place(host: Host) -> object:
    """Hosts of one place are peers: each could take a new server for another."""
    return host.zone, host.aggregates
