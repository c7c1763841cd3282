"""Move servers off hot hosts."""

import numpy as np

from dsm.core.migration.load import CPU, LEVEL, MEMORY
from dsm.core.migration.projection import Projection

SAMPLE = 64


def hot_hosts(cloud):
    policy, hosts = cloud.policy, cloud.rules.all_hosts
    alarms = (cloud.load.recent_pressure(policy.window) > policy.alarm_nearness).sum(axis=0)
    pressure = cloud.pressures(hosts, policy.trigger_margin)
    hot = hosts[(alarms >= policy.alarm_samples) & (pressure > 1) & cloud.awake & cloud.load.host_is_measured]
    return hot[np.argsort(-pressure[hot], kind="stable")]


def roulette(cloud, server, hosts, source):
    load = cloud.load
    mix = load.servers[LEVEL, :, server] / load.sizes[:, source] + 1e-12
    match = 1 - mix / mix.sum() @ load.demands(server, hosts)
    wheel = np.maximum(match, 1e-9).cumsum()
    return int(hosts[wheel.searchsorted(cloud.random.random() * wheel[-1])])


def best_move(cloud, hot, servers, hosts, margin):
    load, policy = cloud.load, cloud.policy
    source = np.array([hot])
    relief = load.overload(load.hosts[..., source], source) - load.overload(load.without(hot, servers), source)
    before = load.hosts[..., hosts]
    after = before[:, :, None, :] + load.servers[..., servers, None]
    gain = relief[:, None] - load.overload(after, hosts) + load.overload(before, hosts)
    records = [cloud.snapshot.servers[s] for s in servers]
    copied = np.array([r.memory_mb + 1024 * r.copied_disk_gb for r in records])
    gain -= (policy.move_price + policy.copy_price * copied / load.sizes[MEMORY, hot])[:, None]
    gain[load.pressure(after, hosts, margin) > 1] = 0
    for row in np.flatnonzero(gain.max(axis=1) > 0):
        gain[row] *= cloud.rules.allows(records[row], hosts)
    best = gain.max(axis=1)
    if best.max() <= 0:
        return None
    ui = load.servers[LEVEL, CPU, servers] / (load.servers[LEVEL, MEMORY, servers] + 1)
    row = np.argmax(np.where(best > policy.shortlist * best.max(), ui, -1))
    return servers[row], roulette(cloud, servers[row], hosts[gain[row] > policy.dshort * best[row]], hot)


def relieve(cloud: Projection, parked=None) -> None:
    hot_list = hot_hosts(cloud)
    cloud.receives[hot_list] = cloud.settled[hot_list] = False
    policy = cloud.policy
    for hot in hot_list.tolist():
        movable = [s for s in cloud.residents[hot] if not cloud.why_stays(s)]
        while movable and cloud.moves_left and cloud.is_over(hot, policy.relief_margin):
            servers = np.array(movable)
            hosts = np.flatnonzero(cloud.receives)
            move = None
            if parked is not None and len(parked(cloud)) and cloud.is_over(hot, policy.trigger_margin):
                if len(hosts):
                    move = best_move(cloud, hot, servers, hosts, policy.wake_margin)
                if not move and (move := best_move(cloud, hot, servers, parked(cloud)[:8], policy.wake_margin)):
                    cloud.wake(move[1], "x")
            if not move and len(hosts) > SAMPLE:
                move = best_move(cloud, hot, servers, cloud.random.choice(hosts, SAMPLE, replace=False), 0)
            if not move and len(hosts):
                move = best_move(cloud, hot, servers, hosts, 0)
            if not move:
                cloud.note(hot, "hot")
                break
            cloud.reserve(*move)
            cloud.migrate(*move, "hot")
            movable.remove(move[0])
