import numpy as np

from dsm.core.migration.load import CPU, LEVEL
from dsm.core.migration.parameters import BalanceParameters, ConsolidateParameters
from dsm.core.migration.projection import Projection
from dsm.core.migration.relief import relieve
from dsm.core.plan import Plan
from dsm.core.snapshot import Snapshot

HISTORY_S = 12 * 3600


def balance(snapshot: Snapshot, parameters: BalanceParameters) -> Plan:
    cloud = Projection(snapshot, parameters)
    relieve(cloud)
    for h in np.flatnonzero(cloud.awake & ~cloud.load.host_is_measured):
        cloud.note(h, "No fresh sample.")
    return cloud.plan


def parked(cloud):
    return np.array([n for n, h in enumerate(cloud.snapshot.hosts) if h.parked and not cloud.awake[n]], np.intp)


def spare(cloud, hosts, k):
    hosts = hosts[cloud.awake[hosts]]
    if not k:
        return 1
    if not len(hosts):
        return -1
    unit = np.quantile(cloud.rules.sizes, cloud.policy.slot, axis=1)[:, None] + 1e-9
    slots = np.floor(cloud.rules.free[:, hosts] / unit + 1e-6).min(axis=0).sum() - k * np.floor(cloud.rules.capacity[:, hosts] / unit+1e-6).min(axis=0).max()
    size = cloud.load.sizes[:2, hosts] * cloud.load.thresholds[:2, None]
    use = (size - cloud.load.hosts[LEVEL][:2, hosts]).sum(axis=1) - k * size.max(axis=1)
    return min(slots, use.min())


def consolidate(snapshot: Snapshot, parameters: ConsolidateParameters) -> Plan:
    cloud = Projection(snapshot, parameters)
    load, policy = cloud.load, cloud.policy
    eff = np.array([h.watts[-1] / h.cpus for h in snapshot.hosts])
    def order(c):
        p = parked(c)
        return p[np.argsort(eff[p], kind="stable")]
    relieve(cloud, order)
    zones = np.array([str(h.zone) for h in snapshot.hosts])
    pools = [np.flatnonzero(zones == z) for z in np.unique(zones)]
    for pool in pools:
        for h in order(cloud):
            if h in pool:
                if spare(cloud, pool, parameters.spare_hosts) >= 0:
                    break
                cloud.wake(h, "spare")
    if cloud._wakes:
        return cloud.plan
    if policy.lasting:
        load.hosts[LEVEL, CPU] = np.fmax(load.hosts[LEVEL, CPU], np.nan_to_num(load.past.cpu[:, -policy.lasting:]).mean(axis=1))
    pressure = cloud.pressures(cloud.rules.all_hosts, 0)
    cand = [h for h in np.flatnonzero(cloud.receives & cloud.settled) if not any(cloud.why_stays(s) for s in cloud.residents[h])]
    count = np.array([len(r) for r in cloud.residents])
    cand.sort(key=lambda h: (pressure[h] * count[h] if policy.keep & 1 else pressure[h]))
    rank = np.full(len(pressure), len(cand)); rank[cand] = np.arange(len(cand))
    keepers = np.ones(len(pressure), bool)
    if policy.keep & 2:
        tot = load.hosts[:, CPU][:, cloud.receives].sum(axis=1)
        cap = load.sizes[CPU, cloud.receives].sum() * load.thresholds[0]; n = cloud.receives.sum()
        for h in cand:
            cap -= load.sizes[CPU, h] * load.thresholds[0]; n -= 1
            if tot[0] + policy.drain_margin * np.sqrt(tot[1] * n) > cap:
                break
            keepers[h] = False
    fails = 0
    for h in cand:
        if not cloud.settled[h] or len(cloud.residents[h]) > cloud.moves_left:
            continue
        if policy.keep & 2 and keepers[h]:
            break
        cloud.receives[h] = cloud.awake[h] = False
        hosts = np.flatnonzero(cloud.receives)
        done = []
        ok = all(spare(cloud, p, parameters.spare_hosts) >= 0 for p in pools if h in p) and len(hosts)
        for s in sorted(cloud.residents[h], key=lambda s: -load.servers[LEVEL, CPU, s]) if ok else ():
            p = load.pressure(load.hosts[..., hosts] + load.servers[..., [s]], hosts, policy.drain_margin)
            fit = (p <= 1) & cloud.rules.allows(snapshot.servers[s], hosts)
            if not fit.any():
                ok = False
                break
            if policy.keep & 4:
                a = 1 - (cloud.rules.free[0, hosts] - snapshot.servers[s].vcpus) / cloud.rules.capacity[0, hosts]
                p = p * p + a * a
            score = np.where(keepers[hosts], 10 - p, rank[hosts] / len(rank)) if policy.keep & 2 else p
            t = hosts[np.argmax(np.where(fit, score, -1))]
            cloud.reserve(s, t)
            done.append((s, t))
        if ok and all(spare(cloud, p, parameters.spare_hosts) >= 0 for p in pools):
            for s, t in done:
                cloud.migrate(s, t, "drain")
            cloud.park(h, "empty")
        else:
            for s, t in done:
                cloud.release(s, t)
            cloud.receives[h] = cloud.awake[h] = True
            fails += 1
            if fails > 10:
                break
    for h in np.flatnonzero(cloud.awake & ~cloud.load.host_is_measured):
        cloud.note(h, "No fresh sample.")
    return cloud.plan
