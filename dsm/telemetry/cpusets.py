"""A host's CPU load is the busy cores of the set that its floating servers share.

Neither Nova's API nor an exporter says which CPUs those are. So what runs elsewhere is taken off
the machine's use. A host with only dedicated CPUs is judged by those.
"""

import dataclasses
import math

import numpy as np

from dsm.core.model.records import Host
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import last_columns


def shared(host: Host) -> float:
    allocatable = (host.cpus - host.reserved_cpus) * host.cpu_ratio
    return host.cpus if allocatable or "PCPU" not in host.resources else 0


def for_servers(host: Host) -> float:
    return host.cpus + host.resources.get("PCPU", 0) if shared(host) else host.cpus


def less_pinned_use(snapshot: Snapshot) -> Snapshot:
    """Take pinned servers' use off the hosts that have both kinds of CPU."""
    mixed = {host.name: n for n, host in enumerate(snapshot.hosts) if for_servers(host) > host.cpus}
    if not mixed:
        return snapshot
    busy, samples = snapshot.host_use.cpu.copy(), snapshot.host_use.cpu.shape[1]
    for n, server in enumerate(snapshot.servers):
        if not (pinned := server.resources.get("PCPU")) or not server.vcpus:
            continue
        used = last_columns(snapshot.server_use.cpu[[n]], samples)[0] * pinned / server.vcpus
        # While a running server's use is unknown, so is its host's. Before its first sample it
        # may not have existed.
        known_from = np.isfinite(used).argmax() if server.state == "active" else samples
        used[:known_from] = np.nan_to_num(used[:known_from])
        for host, stay in _stays(snapshot, server.id, server.host, samples):
            if host in mixed:
                busy[mixed[host], stay] -= used[stay]
    busy = busy.clip(0, [[host.cpus] for host in snapshot.hosts])
    return dataclasses.replace(snapshot, host_use=snapshot.host_use._replace(cpu=busy))


def _stays(
    snapshot: Snapshot, server: str, host: str | None, samples: int
) -> list[tuple[str | None, slice]]:
    """Where the server was, and during which samples."""
    moves = [m for m in snapshot.migrations if m.server == server and m.status == "completed"]
    stays, stop = [], samples
    for move in sorted(moves, key=lambda move: move.time, reverse=True):
        start = max(0, samples - max(0, math.ceil(snapshot.age(move.time) / snapshot.interval)))
        stays.append((host, slice(start, stop)))
        host, stop = move.source, start
    return [*stays, (host, slice(stop))]
