"""Move servers off hot hosts, for as long as a move is worth its cost."""

import itertools

import numpy as np

from dsm.core.load.forecast import NOW
from dsm.core.load.risk import Thresholds
from dsm.core.load.samples import CPU
from dsm.core.model.usage import Floats, Indexes, Mask
from dsm.core.reasons import Move
from dsm.core.search import widening
from dsm.core.strategies.migration import trigger
from dsm.core.strategies.migration.benefit import HotHost, added_risk
from dsm.core.strategies.migration.chains import move_others_aside
from dsm.core.strategies.migration.planner import Planner
from dsm.core.strategies.migration.roulette import roulette

LAST_RESORT = 1e-6  # Scales the gain of a move that a soft group would rather not have.


def relieve(cloud: Planner, may_wake: bool = False) -> Indexes:
    """Relieve the hottest host first, and return the hosts that were hot."""
    hot_hosts = trigger.hot_hosts(cloud)
    if cloud.tuning.blends:  # As published, only hosts between the thresholds receive.
        cloud.accepts &= ~trigger.low_hosts(cloud) | cloud.was_woken
    for host in hot_hosts.tolist():
        hot = HotHost(cloud, host)
        while cloud.moves_left and len(servers := cloud.movable(host)):
            if not (
                _move(hot, servers, cloud.thresholds)
                or (may_wake and _move_to_a_parked_host(hot, servers))
                or _move_past_the_memory_threshold(hot, servers)
                or move_others_aside(hot, servers)
            ):
                break
        if trigger.is_over(cloud, host):
            cloud.drainable[host] = False
            _reserve_a_destination(hot)
    return hot_hosts


def _move(hot: HotHost, servers: Indexes, thresholds: Thresholds) -> bool:
    if choice := _choose(hot, servers, thresholds):
        hot.migrate(*choice)
    return bool(choice)


def _move_to_a_parked_host(hot: HotHost, servers: Indexes) -> bool:
    """A host costs far more than a move, so only a deep or a lasting overload wakes one."""
    cloud = hot.cloud
    is_deep = cloud.relative(hot.host)[[CPU, NOW]].min() > 1 + cloud.tuning.margin
    if not (is_deep or hot.is_at_risk()):
        return False
    parked = np.array(cloud.parked(np.unique(np.concatenate(_eligible(cloud, servers)))), np.intp)
    pays = hot.benefits(servers)[:, None] > added_risk(cloud, servers, parked, cloud.thresholds)
    for row, server in zip(pays, servers, strict=True):
        row &= cloud.allowed(cloud.snapshot.servers[server], parked)
    with cloud.trial() as trial:
        for host in parked[pays.any(axis=0)][:1].tolist():
            cloud.wake(host, Move.WOKEN_FOR_RELIEF(cause=hot.why))
            if _move(hot, servers, cloud.thresholds):
                trial.commit()
    return trial.committed


def _move_past_the_memory_threshold(hot: HotHost, servers: Indexes) -> bool:
    """Memory that is well used slows nobody, and a lack of CPU does."""
    cloud = hot.cloud
    if cloud.tuning.blends or cloud.relative(hot.host)[CPU] <= 1:
        return False
    return _move(hot, servers, cloud.lenient_thresholds)


def _reserve_a_destination(hot: HotHost) -> None:
    """Do not drain or fill the host that a server will need once its cooldown is over."""
    cloud = hot.cloud
    records, cooling = cloud.snapshot.servers, cloud.cooldowns.servers
    waiting = [server for server in cloud.residents[hot.host] if records[server].id in cooling]
    if waiting and (choice := _choose(hot, np.array(waiting), cloud.thresholds)):
        cloud.accepts[choice[1]] = cloud.drainable[choice[1]] = False


def _choose(hot: HotHost, servers: Indexes, thresholds: Thresholds) -> tuple[int, int] | None:
    """Of the moves that gain most for their cost, Ui picks the server and the roulette its host."""
    cloud, shortlist = hot.cloud, hot.cloud.tuning.shortlist
    benefits = hot.benefits(servers)
    servers, benefits = servers[benefits > 0], benefits[benefits > 0]
    ui = cloud.forecast.servers[servers, CPU] / (cloud.costs.held_mb[servers] + 1)
    samples = (widening(hosts, cloud.random) for hosts in _eligible(cloud, servers))
    for sample in itertools.zip_longest(*samples, fillvalue=servers[:0]):
        hosts = np.unique(np.concatenate(sample))
        hosts = hosts[cloud.accepts[hosts] & (hosts != hot.host)]
        gains = benefits[:, None] - added_risk(cloud, servers, hosts, thresholds)
        gains = gains.clip(0) / cloud.effort[servers, None]
        # Nova's rules only ever lower a gain, so those that cannot make the list go unchecked.
        best, top = gains.max(axis=1, initial=0), 0.0
        for row in np.argsort(-best):
            if best[row] <= shortlist * top:
                break
            gains[row] *= _suitability(cloud, servers[row], hosts, gains[row] > 0)
            best[row] = gains[row].max()
            top = max(top, best[row])
        if top > 0:
            row = np.where(best > shortlist * top, ui, -1).argmax()
            finalists = hosts[gains[row] > shortlist * best[row]]
            draw = roulette(cloud, servers[row], finalists)
            return int(servers[row]), int(finalists[draw.argmin()])
    return None


def _eligible(cloud: Planner, servers: Indexes) -> list[Indexes]:
    return cloud.constraints.eligible_sets(cloud.snapshot.servers[n] for n in servers.tolist())


def _suitability(cloud: Planner, server: int, hosts: Indexes, pays: Mask) -> Floats | Mask:
    """Keep the hosts that Nova allows and that the server's soft groups like best."""
    record = cloud.snapshot.servers[server]
    allowed = pays & cloud.allowed(record, hosts)
    if not (cloud.groups(record) and allowed.any()):
        return allowed
    preference = cloud.preference(record, hosts)
    best = preference[allowed].max()
    at_home = cloud.preference(record, cloud.placement[[server]])[0]
    return (allowed & (preference == best)) * (LAST_RESORT if best < at_home else 1.0)
