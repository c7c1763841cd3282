"""Empty the hosts that a pool can do without, and park them."""

import functools

import numpy as np

from dsm.core.headroom import Headroom
from dsm.core.load.forecast import NOW
from dsm.core.model.usage import Floats, Indexes, Mask
from dsm.core.reasons import Move, Reason, Rule
from dsm.core.search import choose_host
from dsm.core.strategies.migration.planner import Planner
from dsm.core.strategies.migration.roulette import roulette
from dsm.core.strategies.migration.spare import Totals

FOREIGN_SHARE = 0.2  # Of a host's CPU. More than that is no overhead, but a job such as storage.
ATTEMPTS = 8  # Hosts in a row that cannot be emptied. Those further down the list are harder still.


def drain(cloud: Planner, pool: Indexes, low: Mask, spare_hosts: int) -> None:
    """Park as many hosts as leave the pool no shorter of room than it is."""
    counted = cloud.in_service[pool] & cloud.samples.host_is_measured[pool]

    def headroom(emptied: list[int]) -> Headroom:
        serving = counted & ~np.isin(pool, emptied)
        return Headroom(cloud, pool, serving, spare_hosts, emptied[::-1])

    start, emptied = cloud.savepoint(), _empty_surplus(cloud, pool[counted], low, spare_hosts)
    hosts = list(emptied)
    after = headroom(hosts) if hosts else None
    if after and after.needed:
        # The last hosts may have been emptied only to serve as spares, which takes no move.
        fewer = hosts[: -len(after.needed)]
        redo = cloud.roll_back(emptied[hosts[len(fewer)]])
        if fewer and ((without := headroom(fewer)).needed or without.shortages):
            cloud.roll_forward(redo)
        else:
            for host, cause in after.needed.items():
                cloud.plan.note(cloud.name(host), Move.NOT_DRAINED(cause=cause))
            hosts, after = fewer, without if fewer else None
    if after and after.shortages:
        redo = cloud.roll_back(start)
        known = {shortage.subject for shortage in headroom([]).shortages}
        if new := [one.reason for one in after.shortages if one.subject not in known]:
            cloud.plan.note(cloud.name(hosts[0]), Move.NOT_DRAINED(cause=new[0]))
            return
        cloud.roll_forward(redo)
    for host in hosts:
        if after and host in after.needed:
            cloud.plan.note(cloud.name(host), Move.KEPT_AS_SPARE(cause=after.needed[host]))
        else:
            why = Move.DRAINED() if cloud.departures(host) else Move.EMPTY()
            cloud.park(host, why, spare_hosts)


def _empty_surplus(cloud: Planner, hosts: Indexes, low: Mask, spare_hosts: int) -> dict[int, int]:
    """Choose the hosts that stay before anything moves, so that no server moves twice.

    Returns each host that it empties, with the savepoint from just before.
    """
    totals = Totals(cloud, hosts, spare_hosts)
    candidates = hosts[low[hosts] & cloud.drainable[hosts]].tolist()
    candidates.sort(key=functools.partial(_cost, cloud))
    planned, surplus = Totals(cloud, hosts, spare_hosts), set()
    obstacles: dict[int, Reason] = {}
    for host in candidates:
        if planned.could_lose(host):
            if obstacle := _obstacle(cloud, host):
                obstacles[host] = obstacle
            else:
                planned.lose(host)
                surplus.add(host)
    retained = hosts[cloud.accepts[hosts] & ~np.isin(hosts, list(surplus))]

    # Those next in line may be drained by a later plan, which would move the same servers again.
    next_in_line = np.zeros(len(cloud.all_hosts))
    next_in_line[candidates] = np.linspace(1, 0, len(candidates))
    emptied, failures = {}, 0
    for host in candidates if surplus or obstacles else ():
        if failures >= ATTEMPTS or not (cloud.drainable[host] and totals.could_lose(host)):
            continue
        savepoint = cloud.savepoint()
        obstacle = obstacles.get(host) or _obstacle(cloud, host)
        if not obstacle:
            obstacle = _empty(cloud, host, retained, next_in_line)
            failures = failures + 1 if obstacle else 0
        if not obstacle:
            emptied[host] = savepoint
            totals.lose(host)
        elif host in surplus and cloud.accepts[host]:
            retained = np.union1d(retained, host)
        if obstacle and (host in surplus or host in obstacles):
            cloud.plan.note(cloud.name(host), Move.NOT_DRAINED(cause=obstacle))
    return emptied


def _cost(cloud: Planner, host: int) -> float:
    """Quick moves first, and hosts that draw much for their size."""
    record = cloud.snapshot.hosts[host]
    effort = 1e-6 + cloud.effort[list(cloud.residents[host])].sum()
    # A move is paid once and power for good: a quarter more watts is worth twice the moves.
    return effort * (record.cpus / max(record.watts[0], 1)) ** 3


def _obstacle(cloud: Planner, host: int) -> Reason | None:
    if cloud.resources.held[:, host].any():
        return Rule.HELD()
    for server in cloud.residents[host]:
        if reason := cloud.why_stays(server):
            return Move.SERVER_STAYS(server=cloud.snapshot.servers[server].label, cause=reason)
    if cloud.forecast.foreign_cores[host] > FOREIGN_SHARE * cloud.snapshot.hosts[host].cpus:
        return Move.FOREIGN_LOAD()
    return Move.OUT_OF_MOVES() if len(cloud.residents[host]) > cloud.moves_left else None


def _empty(cloud: Planner, host: int, retained: Indexes, penalty: Floats) -> Reason | None:
    """Plan to move every server, largest first, or plan nothing and say why."""
    servers = np.array(cloud.residents[host], np.intp)
    used = cloud.thresholds.relative(cloud.forecast.servers[servers], host).max(axis=1)
    capacity = np.maximum(cloud.resources.capacity[:, [host]], 1e-9)
    size = used + (cloud.resources.demand[:, servers] / capacity).max(axis=0)
    why = Move.DRAINS(host=cloud.name(host), load=cloud.describe(host))
    with cloud.trial() as trial:
        cloud.assign(cloud.accepts, host, False)
        for server in servers[np.argsort(-size, kind="stable")].tolist():
            record, score = (
                cloud.snapshot.servers[server],
                functools.partial(_fit, cloud, server, penalty),
            )
            destination = choose_host(cloud, record, retained, score, cloud.random)
            if destination is None:
                return Move.NO_SAFE_HOST(server=record.label)
            cloud.migrate(server, destination, why, [])
        trial.commit()
    return None


def _fit(cloud: Planner, server: int, penalty: Floats, hosts: Indexes) -> Floats:
    """Of the hosts that stay safe, best is one that is quiet when the server is busy, and roomy."""
    thresholds, load = cloud.thresholds, cloud.forecast.servers[server]
    after = cloud.load[hosts] + load
    relative = thresholds.relative(after, hosts)
    safe = thresholds.admits(after, relative, hosts) & cloud.accepts[hosts]
    safe &= thresholds.risk(relative) <= cloud.tuning.fill_risk + 1e-6
    if cloud.tuning.blends:
        return np.where(safe, roulette(cloud, server, hosts), np.inf)
    busy = load * thresholds.weights
    busy[1:NOW] = 0
    overlap = relative @ busy / thresholds.limits[hosts, 0]
    free = np.maximum(cloud.free.take(hosts, axis=1), 1e-9)
    taken = (cloud.resources.demand[:, server, None] / free).max(axis=0)
    return np.where(safe, OVERLAP * overlap + taken + LINE * penalty[hosts], np.inf)


OVERLAP, LINE = 4, 1
