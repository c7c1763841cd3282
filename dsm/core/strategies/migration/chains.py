"""Where no single move helps, move other servers aside first, or trade servers."""

import functools

import numpy as np

from dsm.core.load.forecast import MOMENTS
from dsm.core.load.samples import CPU, MEMORY
from dsm.core.model.usage import Floats, Indexes
from dsm.core.reasons import Move
from dsm.core.search import choose_host, widening
from dsm.core.strategies.migration import trigger
from dsm.core.strategies.migration.benefit import HotHost, added_risk
from dsm.core.strategies.migration.planner import Planner

# These bound the search: the chains that are tried, and the servers that one moves aside.
ATTEMPTS, MOST_ASIDE = 4, 16


def move_others_aside(hot: HotHost, servers: Indexes) -> bool:
    """Try the best servers on the hosts where their load would do least harm."""
    cloud = hot.cloud
    if cloud.tuning.blends or not (hot.is_at_risk() or trigger.is_over(cloud, hot.host)):
        return False
    gains = hot.benefits(servers) / cloud.effort[servers]
    ranked = np.argsort(-gains, kind="stable")[:ATTEMPTS]
    pairs = sorted(
        (rank + place, server, host)
        for rank, server in enumerate(servers[ranked[gains[ranked] > 0]].tolist())
        for place, host in enumerate(_least_at_risk(cloud, server))
    )
    return any(_chain(hot, server, host) for _, server, host in pairs[:ATTEMPTS])


def _least_at_risk(cloud: Planner, server: int) -> list[int]:
    hosts = _some_hosts(cloud, server)
    hosts = hosts[cloud.accepts[hosts] & cloud.suits(cloud.snapshot.servers[server], hosts)]
    after = cloud.thresholds.relative(cloud.load[hosts] + cloud.forecast.servers[server], hosts)
    return hosts[np.lexsort((after[:, CPU], cloud.risk_at_peaks(after)))][:ATTEMPTS].tolist()


def _chain(hot: HotHost, server: int, host: int) -> bool:
    """Move servers off `host` until it can take `server`, and keep that if it all pays."""
    cloud, record = hot.cloud, hot.cloud.snapshot.servers[server]
    mover, target = np.array([server]), np.array([host])
    why = Move.MAKES_WAY(server=record.label, host=cloud.name(host), cause=hot.why)
    gain = hot.benefits(mover)[0] + cloud.risk_at_peaks(cloud.relative(host))
    steps: list[int] = []
    with cloud.trial() as trial:
        while cloud.moves_left > 1 and len(steps) < MOST_ASIDE and gain > 0:
            if not (aside := _aside(hot, server, host)):
                break
            other, destination, risk = aside
            gain -= risk + hot.cost(other)
            steps.append(cloud.migrate(other, destination, why, []))
            added = added_risk(cloud, mover, target, cloud.thresholds)[0, 0]
            if added < np.inf and cloud.allowed(record, target)[0]:
                if gain > added + cloud.risk_at_peaks(cloud.relative(host)):
                    hot.migrate(server, host, after=steps)
                    trial.commit()
                break
    return trial.committed


def _aside(hot: HotHost, server: int, host: int) -> tuple[int, int, float] | None:
    """The server whose leaving does most to let `server` in, its new host, and the risk there."""
    cloud = hot.cloud
    for other in _in_the_way(hot, server, host)[: 2 * ATTEMPTS].tolist():
        score = functools.partial(_risk_of_taking, hot, other, server)
        hosts = np.union1d(_some_hosts(cloud, other), hot.host)
        destination = choose_host(cloud, cloud.snapshot.servers[other], hosts, score)
        if destination is not None:
            return other, destination, float(score(np.array([destination]))[0])
    return None


def _in_the_way(hot: HotHost, server: int, host: int) -> Indexes:
    """Those that free what the host lacks for `server`: most of it first, then least risk left."""
    cloud, loads, demand = hot.cloud, hot.cloud.forecast.servers, hot.cloud.resources.demand
    others, arrived = cloud.movable(host), cloud.load[host] + loads[server]
    excess = (arrived - cloud.thresholds.limits[host])[: MOMENTS.start]
    short = np.append(demand[:, server] - cloud.free[:, host], excess)
    frees = np.hstack([demand[:, others].T, loads[others, : MOMENTS.start]])[:, short > 0]
    still_short = (1 - frees / short[short > 0]).clip(0).sum(axis=1)
    risk = cloud.risk_at_peaks(cloud.thresholds.relative(arrived - loads[others], host))
    order = np.lexsort((loads[others, CPU], (risk + hot.cost(others)).round(2), still_short))
    helps = still_short < max(frees.shape[1], 1)
    return others[order[helps[order]]]


def _risk_of_taking(hot: HotHost, server: int, leaving: int, hosts: Indexes) -> Floats:
    cloud, loads = hot.cloud, hot.cloud.forecast.servers
    risks = added_risk(cloud, np.array([server]), hosts, cloud.thresholds)[0]
    # In a trade, the hot host takes a server in view of the one that it will lose.
    staying = cloud.load[hot.host] - loads[leaving]
    both = cloud.thresholds.relative(np.array([staying, staying + loads[server]]), hot.host)
    before, after = cloud.risk_at_peaks(both)
    memory_mb = cloud.load[hot.host, MEMORY] + loads[server, MEMORY]
    fits = memory_mb <= cloud.thresholds.usable[hot.host, MEMORY]
    risks[hosts == hot.host] = after - before if fits else np.inf
    return np.where(cloud.accepts[hosts], risks, np.inf)


def _some_hosts(cloud: Planner, server: int) -> Indexes:
    return next(widening(cloud.constraints.eligible(cloud.snapshot.servers[server]), cloud.random))
