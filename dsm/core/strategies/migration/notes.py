"""Say what was left alone, and why."""

import collections

import numpy as np

from dsm.core.load.forecast import NOW
from dsm.core.load.samples import CPU, MEMORY
from dsm.core.model.usage import Floats, Indexes, latest
from dsm.core.reasons import Move, Reason, Rule
from dsm.core.strategies.migration import trigger
from dsm.core.strategies.migration.benefit import added_risk
from dsm.core.strategies.migration.planner import Planner


def note_exclusions(cloud: Planner) -> None:
    snapshot, samples, note = cloud.snapshot, cloud.samples, cloud.plan.note
    for host in np.flatnonzero(~(cloud.in_service & samples.host_is_measured)).tolist():
        record = snapshot.hosts[host]
        if record.excluded:
            continue
        if not cloud.in_service[host]:
            if cloud.residents[host]:
                note(record.name, Move.OUT_OF_SERVICE(cause=cloud.why_out_of_service(host)))
            continue
        meter = CPU if np.isnan(samples.hosts_now[CPU, host]) else MEMORY
        silence = _silence(meter, snapshot.host_use[meter][[host]], snapshot.interval)
        note(record.name, Move.HOST_SILENT(silence=silence))

    for failing in cloud.cooldowns.destinations:
        note(cloud.name(failing), Move.FAILING_DESTINATION())

    watched = cloud.in_service & samples.host_is_measured
    for blind in np.flatnonzero(np.isnan(samples.servers_now[CPU])).tolist():
        server = snapshot.servers[blind]
        if server.state == "active" and server.host and watched[snapshot.placement[blind]]:
            silence = _silence(CPU, snapshot.server_use.cpu[[blind]], snapshot.interval)
            note(server.id, Move.SERVER_SILENT(silence=silence))


def note_unrelieved(cloud: Planner, hot_hosts: Indexes) -> None:
    for host in hot_hosts.tolist():
        staying = {server: cloud.why_stays(server) for server in cloud.residents[host]}
        is_over = trigger.is_over(cloud, host)
        for server, cause in staying.items() if is_over or cloud.departures(host) else ():
            if cause and cause.code not in (Move.NO_SAMPLE.code, Move.MOVES_ALREADY.code):
                reason = Move.STAYS_ON_HOT_HOST(host=cloud.name(host), cause=cause)
                cloud.plan.note(cloud.snapshot.servers[server].id, reason)
        if is_over:
            reason = Move.LEFT_HOT(load=cloud.describe(host), cause=_why_left(cloud, staying))
            cloud.plan.note(cloud.name(host), reason)

    spikes = cloud.in_service & (cloud.relative(cloud.all_hosts)[:, NOW] > 1)
    spikes[hot_hosts] = False
    for host in np.flatnonzero(spikes).tolist():
        cloud.plan.note(cloud.name(host), Move.SPIKE())


def _why_left(cloud: Planner, staying: dict[int, Reason | None]) -> Reason:
    if not staying:
        return Move.FOREIGN_LOAD()
    movable = [server for server, cause in staying.items() if not cause]
    if not movable:
        causes = {cause.code: cause for cause in staying.values() if cause}
        commonest = collections.Counter(cause.code for cause in staying.values() if cause)
        return Move.NONE_MOVABLE(cause=causes[commonest.most_common(1)[0][0]])
    if not cloud.moves_left:
        return Move.OUT_OF_MOVES()
    server = max(movable, key=lambda server: cloud.forecast.servers[server, CPU])
    record = cloud.snapshot.servers[server]
    fits = added_risk(cloud, np.array([server]), cloud.all_hosts, cloud.thresholds)[0] < np.inf
    fits &= cloud.allowed(record, cloud.all_hosts)
    for usable, code in ((cloud.accepts, Move.COSTS_TOO_MUCH), (cloud.wakeable, Move.ONLY_PARKED)):
        for host in np.flatnonzero(fits & usable).tolist():
            return code(server=record.label, host=cloud.name(host))
    # The coolest hosts are those that an operator would expect it to go to.
    hosts = np.flatnonzero(cloud.accepts & (cloud.all_hosts != cloud.placement[server]))
    if not len(hosts):
        return Move.NO_OTHER_HOST()
    after = cloud.load[hosts, CPU] + cloud.forecast.servers[server, CPU]
    host = int(hosts[(after / cloud.thresholds.sizes[hosts, CPU]).argmin()])
    for cause in cloud.refusals(record, host):
        return Move.REFUSED(server=record.label, host=cloud.name(host), cause=cause)
    memory_mb = cloud.load[host, MEMORY] + cloud.forecast.servers[server, MEMORY]
    lacks_cpu = cloud.relative(int(cloud.placement[server]))[CPU] > 1
    if lacks_cpu and memory_mb > cloud.thresholds.limits[host, MEMORY]:
        share = round(float(memory_mb / cloud.thresholds.sizes[host, MEMORY]), 4)
        cause = Rule.OVERLOADS(share=share, resource="memory")
        return Move.REFUSED(server=record.label, host=cloud.name(host), cause=cause)
    return Move.ONLY_SHIFTS()


def _silence(meter: int, series: Floats, interval: float) -> Reason:
    age, name = latest(series)[1][0], "CPU" if meter == CPU else "memory"
    if np.isfinite(age):
        return Move.STALE(meter=name, minutes=float(age * interval / 60))
    return Move.NEVER_SAMPLED(meter=name)
