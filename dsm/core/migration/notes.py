"""Say what was left alone, and why."""

import collections

import numpy as np

from dsm.core.migration.load import CPU
from dsm.core.migration.projection import Projection
from dsm.core.migration.relief import is_hot
from dsm.core.model.usage import Floats, Indexes, Mask, latest


def note_exclusions(cloud: Projection) -> None:
    snapshot, load = cloud.snapshot, cloud.load
    for index, host in enumerate(snapshot.hosts):
        if cloud.residents[index] and not (cloud.awake[index] or host.excluded):
            cloud.plan.note(host.name, f"It is {'disabled' if host.up else 'down'}, left alone.")
        elif cloud.rules.in_service[index] and not load.host_is_measured[index]:
            meters = {"CPU": load.past.cpu[[index]], "memory": load.past.memory[[index]]}
            meter = max(meters, key=lambda name: latest(meters[name])[1][0])
            silence = _silence(meter, meters[meter], snapshot.interval)
            cloud.plan.note(host.name, f"{silence} Check its exporter and its name in telemetry.")

    for failing in cloud.rests.destinations:
        cloud.plan.note(
            cloud.name(failing), "Moves to it keep failing, so it is sent none for now."
        )

    watched = cloud.awake & load.host_is_measured
    for blind in np.flatnonzero(~load.server_is_measured[CPU]).tolist():
        server = snapshot.servers[blind]
        if server.state == "active" and server.host and watched[snapshot.placement[blind]]:
            series = snapshot.server_use.cpu[[blind]]
            cloud.plan.note(server.id, _silence("CPU", series, snapshot.interval))


def note_unrelieved(cloud: Projection, hot_hosts: Indexes) -> None:
    for host in hot_hosts.tolist():
        staying = {server: cloud.why_stays(server) for server in cloud.residents[host]}
        for server, reason in staying.items():
            if reason and cloud.load.server_is_measured[CPU, server]:
                text = f"Stays on {cloud.name(host)}, which is hot: {reason}."
                cloud.plan.note(cloud.snapshot.servers[server].id, text)
        if not is_hot(cloud, host):
            continue
        if not staying:
            cause = "its load belongs to no server"
        elif all(staying.values()):
            commonest = collections.Counter(staying.values()).most_common(1)[0][0]
            cause = f"none of its servers can move (most often, {commonest})"
        elif not cloud.moves_left:
            cause = "the plan has reached max_migrations"
        else:
            cause = "no host can take one of its servers for a gain that is worth the move"
        cloud.plan.note(cloud.name(host), f"Left at {cloud.describe(host)}: {cause}.")


def note_spikes(cloud: Projection, over_just_now: Mask, hot_hosts: Indexes) -> None:
    over = cloud.rules.in_service & cloud.load.host_is_measured & over_just_now
    over[hot_hosts] = False
    for host in np.flatnonzero(over).tolist():
        cloud.plan.note(
            cloud.name(host), "Its newest sample is over the threshold, but that may be a spike."
        )


def _silence(meter: str, series: Floats, interval: float) -> str:
    age = latest(series)[1][0]
    since = f" for {age * interval / 60:.3g} min" if np.isfinite(age) else ""
    return f"No {meter} sample{since}, left alone."
