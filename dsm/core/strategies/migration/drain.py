"""Empty the hosts that a pool can do without, and park them."""

import functools

import numpy as np

from dsm.core.headroom import Headroom, Shortage
from dsm.core.load.forecast import MOMENTS
from dsm.core.load.risk import Risk
from dsm.core.model.resources import MEMORY_MB
from dsm.core.model.usage import Floats, Indexes, Mask
from dsm.core.reasons import Move, Reason, Rule
from dsm.core.search import SAMPLE_SIZE, choose_host
from dsm.core.strategies.migration.planner import Planner
from dsm.core.strategies.migration.roulette import roulette
from dsm.core.strategies.migration.spare import Totals

FOREIGN_SHARE = 0.2  # Of a host's CPU. More than that is no overhead, but a job such as storage.
ATTEMPTS = 8  # Hosts in a row that cannot be emptied. Those further down the list are harder still.


def drain(cloud: Planner, pool: Indexes, low: Mask, spare_hosts: int) -> None:
    """Park as many hosts as leave the pool no shorter of room than it is."""
    notes = len(cloud.plan.notes)
    for _ in range(ATTEMPTS):
        del cloud.plan.notes[notes:]
        shortage = _park_surplus(cloud, pool, low, spare_hosts)
        if not (shortage and _keep_room(cloud, pool, shortage)):
            break


def _keep_room(cloud: Planner, pool: Indexes, shortage: Shortage) -> bool:
    """Neither fill nor drain one more host that has the room which draining took."""
    if shortage.server is None:
        return False
    record, hosts = cloud.snapshot.servers[shortage.server], pool[cloud.accepts[pool]]
    is_home = hosts == cloud.host_of(record)
    able = cloud.allowed(record, hosts) | (is_home & cloud.has_room(cloud.demand(record), hosts))
    order = np.lexsort((cloud.free[MEMORY_MB, hosts], is_home))
    for host in hosts[order[able[order]]][:1]:
        cloud.accepts[host] = cloud.drainable[host] = False
    return bool(able.any())


def _park_surplus(cloud: Planner, pool: Indexes, low: Mask, spare_hosts: int) -> Shortage | None:
    """Plans nothing if that would cause a shortage, which it returns."""
    counted = cloud.in_service[pool] & cloud.samples.host_is_measured[pool]

    def headroom(empty: list[int]) -> Headroom:
        return Headroom(cloud, pool, counted & ~np.isin(pool, empty), spare_hosts, empty[::-1])

    savepoints = _empty_surplus(cloud, pool[counted], low, spare_hosts)
    if not (hosts := list(savepoints)):
        return None
    first, after = hosts[0], headroom(hosts)
    if after.needed:
        # As many hosts as must stay awake were emptied in vain, if the rest can be parked anyway.
        fewer, in_vain = hosts[: -len(after.needed)], hosts[-len(after.needed)]
        undone = cloud.roll_back(savepoints[in_vain])
        if fewer and (without := headroom(fewer)).needed:
            cloud.roll_forward(undone)
        else:
            cause = next(iter(after.needed.values()))
            cloud.plan.note(cloud.name(in_vain), Move.NOT_DRAINED(cause=cause))
            if not fewer:
                return None
            hosts, after = fewer, without
    if after.shortages:
        undone = cloud.roll_back(savepoints[first])
        known = {shortage.subject for shortage in headroom([]).shortages}
        for shortage in after.shortages:
            if shortage.subject not in known:
                cloud.plan.note(cloud.name(first), Move.NOT_DRAINED(cause=shortage.reason))
                return shortage
        cloud.roll_forward(undone)
    for host in hosts:
        if host in after.needed:
            cloud.plan.note(cloud.name(host), Move.KEPT_AS_SPARE(cause=after.needed[host]))
        else:
            cloud.park(
                host, Move.DRAINED() if cloud.departures(host) else Move.EMPTY(), spare_hosts
            )
    return None


def _empty_surplus(cloud: Planner, hosts: Indexes, low: Mask, spare_hosts: int) -> dict[int, int]:
    """Choose the hosts that stay before anything moves, so that no server moves twice.

    Returns each host that it empties, with the savepoint from just before.
    """
    totals = Totals(cloud, hosts, spare_hosts)
    candidates = hosts[low[hosts] & cloud.drainable[hosts]].tolist()
    candidates.sort(key=functools.partial(_cost, cloud))
    if not (candidates := _unhindered(cloud, totals, candidates)):
        return {}
    surplus = _surplus(totals, candidates, cloud.risk)
    # While load is falling, the hosts that will be drained next take nothing either.
    later = _surplus(totals, candidates, cloud.risk_later) if cloud.risk_later else []
    is_falling = len(later) > len(surplus) + 1
    retained = hosts[cloud.accepts[hosts] & ~np.isin(hosts, later if is_falling else surplus)]

    next_in_line = np.zeros(len(cloud.all_hosts))
    next_in_line[candidates] = np.linspace(1, 0, len(candidates))
    demands = cloud.resources.demand[:, [s for host in candidates for s in cloud.residents[host]]]
    smallest = demands.min(axis=1, initial=1e15)
    emptied, failures, planned = {}, 0, set(surplus)
    for host in candidates:
        if failures >= ATTEMPTS or not cloud.drainable[host]:
            continue
        if not (rest := totals.without(host, cloud.risk)) or rest.is_short():
            continue
        savepoint = cloud.savepoint()
        if obstacle := _empty(cloud, host, retained, next_in_line):
            failures += 1
            if host in planned:
                cloud.plan.note(cloud.name(host), Move.NOT_DRAINED(cause=obstacle))
                if cloud.accepts[host] and not is_falling:
                    retained = np.union1d(retained, host)
            continue
        emptied[host], totals, failures = savepoint, rest, 0
        if len(emptied) % SAMPLE_SIZE == 0:  # Or samples would come to hold only full hosts.
            retained = retained[cloud.has_room(smallest, retained)]
    return emptied


def _unhindered(cloud: Planner, totals: Totals, hosts: list[int]) -> list[int]:
    """Those that the pool could do without, each by itself, and that nothing holds."""
    free = []
    for host in hosts:
        if totals.without(host, cloud.risk):
            if obstacle := _obstacle(cloud, host):
                cloud.plan.note(cloud.name(host), Move.NOT_DRAINED(cause=obstacle))
            else:
                free.append(host)
    return free


def _surplus(totals: Totals, candidates: list[int], risk: Risk) -> list[int]:
    """As many of the first candidates as the sums allow to be parked together."""
    surplus = []
    for host in candidates:
        if rest := totals.without(host, risk):
            totals = rest
            surplus.append(host)
    return surplus


def _cost(cloud: Planner, host: int) -> float:
    """Quick moves first, and hosts that draw much for their size."""
    record = cloud.snapshot.hosts[host]
    effort = 1e-6 + cloud.effort[list(cloud.residents[host])].sum()
    # A move is paid once and power for good: a quarter more watts is worth twice the moves.
    return float(effort * (record.cpus / max(record.watts[0], 1)) ** 3)


def _obstacle(cloud: Planner, host: int) -> Reason | None:
    if cloud.resources.held[:, host].any():
        return Rule.HELD()
    for server in cloud.residents[host]:
        if reason := cloud.why_stays(server):
            return Move.SERVER_STAYS(server=cloud.snapshot.servers[server].label, cause=reason)
    is_busy = cloud.forecast.foreign_cores[host] > FOREIGN_SHARE * cloud.snapshot.hosts[host].cpus
    return Move.FOREIGN_LOAD() if is_busy else None


def _empty(cloud: Planner, host: int, retained: Indexes, next_in_line: Floats) -> Reason | None:
    """Plan to move every server, largest first, or plan nothing and say why."""
    servers = np.array(cloud.residents[host], np.intp)
    if len(servers) > cloud.moves_left:
        return Move.OUT_OF_MOVES()
    used = cloud.thresholds.relative(cloud.forecast.servers[servers], host).max(axis=1)
    capacity = np.maximum(cloud.resources.capacity[:, [host]], 1e-9)
    size = used + (cloud.resources.demand[:, servers] / capacity).max(axis=0)
    why = Move.DRAINS(host=cloud.name(host), load=cloud.describe(host))
    with cloud.trial() as trial:
        cloud.assign(cloud.accepts, host, False)
        for server in servers[np.argsort(-size, kind="stable")].tolist():
            record, score = (
                cloud.snapshot.servers[server],
                functools.partial(_fit, cloud, server, next_in_line),
            )
            destination = choose_host(cloud, record, retained, score, cloud.random)
            if destination is None:
                return Move.NO_SAFE_HOST(server=record.label)
            cloud.migrate(server, destination, why, [])
        trial.commit()
    return None


def _fit(cloud: Planner, server: int, next_in_line: Floats, hosts: Indexes) -> Floats:
    """Of the hosts that stay safe, best is one that is roomy and will stay awake."""
    after = cloud.load.take(hosts, axis=0) + cloud.forecast.servers[server]
    relative = cloud.thresholds.relative(after, hosts)
    safe = cloud.thresholds.admits(after, relative, hosts) & cloud.accepts[hosts]
    for risk in {cloud.risk, cloud.risk_soon}:  # Quiet hours later are no help to a peak now.
        safe &= risk(relative) <= cloud.fill_risk
    # A mean hides a short job, which is over before relief could act. So no peak that recurs
    # within a day may take the host halfway from its threshold to full.
    last_day = relative[:, MOMENTS][:, : cloud.forecast.moments.of_last_day]
    safe &= (last_day > (1 + 1 / cloud.thresholds.upper) / 2).sum(axis=1) <= cloud.tuning.alarm[0]
    if cloud.tuning.blends:
        return np.where(safe, roulette(cloud, server, hosts), np.inf)
    free = np.maximum(cloud.free.take(hosts, axis=1), 1e-9)
    share_taken = (cloud.resources.demand[:, server, None] / free).max(axis=0)
    return np.where(safe, share_taken + next_in_line[hosts], np.inf)
