"""Each host's past use, as it would have been with the servers that it holds now."""

import math

import numpy as np

from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats, Mask, Usage, last_columns, latest

MAX_AGE = 2  # Samples. A series whose newest sample is older than that is stale.


def is_fresh(series: Floats) -> Mask:
    return latest(last_columns(series, MAX_AGE + 1))[1] <= MAX_AGE


def replayed(snapshot: Snapshot, samples: int) -> Usage:
    """The last `samples` of each host, with migrated servers' use moved along with them.

    Otherwise a host that was just relieved would still look hot, and its relief still empty.
    """
    hosts = [last_columns(meter, samples).copy() for meter in snapshot.host_use]
    for server, source, destination, since in _moves(snapshot):
        before = max(0, samples - max(0, math.ceil(since / snapshot.interval)))
        for totals, meter in zip(hosts, snapshot.server_use, strict=True):
            used = last_columns(meter[server : server + 1], samples)[0, :before]
            if meter is snapshot.server_use.memory:
                used = np.nan_to_num(used, nan=snapshot.servers[server].memory_mb)
            # Where the server's use is unknown, so is what either host would have shown.
            if source is not None:
                totals[source, :before] -= used
            if destination is not None:
                totals[destination, :before] += used
    use = Usage(*(totals.clip(0) for totals in hosts))
    # Some sources, such as Ceilometer, do not measure the memory of any host.
    return use if snapshot.host_use.memory.size else use._replace(memory=_guests(snapshot, samples))


def _guests(snapshot: Snapshot, samples: int) -> Floats:
    """Memory as reserved for the host plus used by its servers, or allocated where unknown."""
    used = last_columns(snapshot.server_use.memory, samples)
    newest = np.where(is_fresh(used), latest(used)[0], snapshot.server_sizes[1])
    totals = [snapshot.sum_by_host(np.where(np.isnan(one), newest, one)) for one in used.T]
    return (np.array(totals) + [host.reserved_memory_mb for host in snapshot.hosts]).T


def _moves(snapshot: Snapshot) -> list[tuple[int, int | None, int | None, float]]:
    """Server, source, destination and seconds since. A running move counts as just done."""
    host = snapshot.host_index.get
    return [
        (
            snapshot.server_index[move.server],
            host(move.source or ""),
            host(move.destination),
            snapshot.age(move.time) if move.status == "completed" else 0,
        )
        for move in snapshot.migrations
        if move.status != "failed" and move.destination and move.server in snapshot.server_index
    ]
