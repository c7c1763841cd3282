"""Empty the hosts that the cloud can do without, and park them."""

import numpy as np

from dsm.core.migration.destination import spin_roulette, widening
from dsm.core.migration.load import LEVEL
from dsm.core.migration.projection import Projection
from dsm.core.migration.spare import Spare
from dsm.core.model.usage import Indexes, Mask

FOREIGN_SHARE = 0.2  # Of a host's CPU. More than that is no overhead, but a job such as storage.
# Servers tried in vain, and one more for each host. Hosts further down the list cost more to empty.
PATIENCE = 250


def drain(cloud: Projection, spare: Spare, low: Mask) -> None:
    """Choose the hosts that stay before anything moves, so that no server moves twice."""
    low = low & cloud.awake & cloud.load.host_is_measured & cloud.settled
    candidates = sorted(np.flatnonzero(low).tolist(), key=lambda host: _cost(cloud, host))
    obstacles = {host: text for host in candidates if (text := _obstacle(cloud, host))}
    surplus = spare.surplus([host for host in candidates if host not in obstacles])
    keepers = np.flatnonzero(cloud.receives & ~surplus)

    patience = PATIENCE + len(candidates)
    for host in candidates:
        if not (cloud.settled[host] and spare.could_lose(host, spare.excess)):
            continue
        obstacle = obstacles.get(host)
        if not obstacle and len(cloud.residents[host]) > cloud.moves_left:
            obstacle = "its servers would pass max_migrations"
        if not obstacle and patience > 0 and (obstacle := _empty(cloud, spare, host, keepers)):
            patience -= len(cloud.residents[host])
        if obstacle and surplus[host]:
            keepers = np.union1d(keepers, host)
        if obstacle and (surplus[host] or host in obstacles):
            cloud.plan.note(cloud.name(host), f"Not drained: {obstacle}.")


def _cost(cloud: Projection, host: int) -> float:
    """Cheap moves first, and hosts that draw much for their size."""
    record = cloud.snapshot.hosts[host]
    moves = cloud.prices[cloud.residents[host]].sum() + 1e-6 * (1 + len(cloud.residents[host]))
    # A move is paid once and power for good: a quarter more watts is worth twice the moves.
    return moves * (record.cpus / max(record.watts[0], 1)) ** 3


def _obstacle(cloud: Projection, host: int) -> str | None:
    if cloud.rules.held[:, host].any():
        return "Placement holds allocations on it for something else"
    for server in cloud.residents[host]:
        if reason := cloud.why_stays(server):
            return f"{cloud.snapshot.servers[server].label} stays, as {reason}"
    if cloud.load.foreign_cores[host] > FOREIGN_SHARE * cloud.snapshot.hosts[host].cpus:
        return "it is busy with work that belongs to no server"
    return None


def _empty(cloud: Projection, spare: Spare, host: int, keepers: Indexes) -> str | None:
    """Plan to move every server and to park the host, or plan nothing and say why."""
    received, cloud.receives[host] = cloud.receives[host], False
    moves: dict[int, int] = {}
    obstacle = None
    for server in _largest_first(cloud, host):
        destination = _place(cloud, server, keepers)
        if destination is None:
            obstacle = f"no host can safely take {cloud.snapshot.servers[server].label}"
            break
        cloud.reserve(server, destination)
        moves[server] = destination
    touched = np.array(sorted({host, *moves.values()}))
    if not obstacle and not spare.recount(touched, awake=touched != host):
        obstacle = "too little spare room would be left"
    if obstacle:
        for server, destination in moves.items():
            cloud.release(server, destination)
        cloud.receives[host] = received
        return obstacle

    reason = f"{cloud.name(host)} is at {cloud.describe(host)} and the other hosts can take that"
    for server, destination in moves.items():
        cloud.migrate(server, destination, f"{reason}, so it is drained.")
    cloud.park(host, "It is drained." if moves else "It is empty, and not needed as a spare.")
    return None


def _largest_first(cloud: Projection, host: int) -> list[int]:
    servers = np.array(cloud.residents[host], np.intp)
    used = cloud.load.servers[LEVEL][:, servers] / cloud.limits.sizes[:, [host]]
    allocated = cloud.rules.sizes[:, servers] / np.maximum(cloud.rules.capacity[:, [host]], 1e-9)
    return servers[np.argsort(-used.max(axis=0) - allocated.max(axis=0), kind="stable")].tolist()


def _place(cloud: Projection, server: int, keepers: Indexes) -> int | None:
    """The safe host on which the server takes least: in pressure, and of the free allocation."""
    record, limits, margin = cloud.snapshot.servers[server], cloud.limits, cloud.policy.drain_margin
    for hosts in widening(cloud, keepers):
        before = cloud.load.of(hosts)
        after = before + cloud.load.servers[..., server, None]
        pressure = limits.pressure(after, hosts, margin)
        safe = (pressure <= 1) & cloud.receives[hosts] & limits.fits(after, hosts)
        cores_now = cloud.load.newest_host_cores[hosts] + cloud.load.newest_server_cores[server]
        safe &= ~limits.cpu_is_over(cores_now, hosts) & cloud.rules.allows(record, hosts)
        if not safe.any():
            continue
        if cloud.rules.groups(record):
            preference = cloud.rules.preference(record, hosts)
            safe &= preference == preference[safe].max()
        if cloud.policy.drains_by_roulette:
            return spin_roulette(cloud, server, hosts[safe])
        # A volatile server adds least where others already vary, so such servers share a margin.
        use_taken = pressure - limits.pressure(before, hosts, margin)
        free = np.maximum(cloud.rules.free.take(hosts, axis=1), 1e-9)
        allocation_taken = (cloud.rules.sizes[:, server, None] / free).max(axis=0)
        return int(hosts[np.where(safe, use_taken + allocation_taken, np.inf).argmin()])
    return None
