"""Host samples that are averages over an interval in which a server moved."""

import dataclasses
import math

import numpy as np

from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats, last_columns, latest


def correct_for_migrations(snapshot: Snapshot) -> Snapshot:
    """Make the first sample after a move show the new placement, as a snapshot promises.

    CPU and network use are rates, so that sample still holds part of the old one. Left as it is,
    a host that was just relieved would look hot, and lose another server.
    """
    hosts, servers = snapshot.host_use, snapshot.server_use
    cpu = _corrected(snapshot, hosts.cpu, servers.cpu)
    network = _corrected(snapshot, hosts.network, servers.network)
    return dataclasses.replace(snapshot, host_use=hosts._replace(cpu=cpu, network=network))


def _corrected(snapshot: Snapshot, of_hosts: Floats, of_servers: Floats) -> Floats:
    totals, samples = of_hosts.copy(), of_hosts.shape[1]
    for move in snapshot.migrations:
        server = snapshot.server_index.get(move.server)
        age = snapshot.age(move.time) / snapshot.interval
        if move.status != "completed" or server is None or not 0 < age <= samples:
            continue
        sample, share_before = samples - math.ceil(age), math.ceil(age) - age
        # A move often costs the server itself a sample, so an earlier one stands in.
        used, _ = latest(last_columns(of_servers[[server]], samples)[:, : sample + 1])
        for host, sign in ((move.source, -1), (move.destination, 1)):
            if host in snapshot.host_index:
                totals[snapshot.host_index[host], sample] += (
                    sign * share_before * np.nan_to_num(used[0])
                )
    return totals.clip(0)
