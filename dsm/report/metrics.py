"""What DSM does and what it leaves, as Prometheus's metrics.

All are gauges of what the APIs show, so they outlast a restart and two exporters agree.
"""

import collections
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any

from prometheus_client.core import GaugeMetricFamily as Gauge

from dsm.core.headroom import Headroom
from dsm.core.load.samples import Samples
from dsm.core.model.activity import Pause
from dsm.core.model.records import Host
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Indexes
from dsm.core.pools import find_pools
from dsm.core.reasons import Move, Rule
from dsm.core.state import CloudState
from dsm.openstack.actions import Action
from dsm.openstack.api import Document, parse_time
from dsm.openstack.audits import LastRun

RECENT = timedelta(hours=1)
HOST_STATES = ("parked", "drained", "down", "disabled", "in_service")


def gauge(name: str, meaning: str, labels: str, values: Mapping[Any, float]) -> Gauge:
    """Each key is the value of the one label, or a tuple with those of several."""
    family = Gauge(f"dsm_{name}", meaning, labels=labels.split())
    for key, value in values.items():
        family.add_metric(key if isinstance(key, tuple) else [key], float(value))
    return family


def of_audits(runs: Sequence[LastRun], stopped: Sequence[Document]) -> Iterator[Gauge]:
    yield gauge(
        "audit_running",
        "1 for a continuous audit that runs, 0 for one that stopped with none in its place.",
        "audit strategy",
        {_named(run.audit): 1 for run in runs} | {_named(audit): 0 for audit in stopped},
    )
    yield gauge(
        "audit_last_success_timestamp_seconds",
        "When the audit's newest plan was made, confirmed or carried out. 0 if it has none.",
        "audit strategy",
        {_named(run.audit): run.time.timestamp() if run.time else 0 for run in runs},
    )
    yield gauge(
        "audit_interval_seconds",
        "The time between the audit's runs.",
        "audit strategy",
        {_named(run.audit): _interval_s(run.audit) for run in runs},
    )
    notes = (note for run in runs for note in run.notes if note.get("code") == Move.LEFT_HOT.code)
    yield gauge(
        "host_left_hot",
        "1 for a host that an audit's newest plan leaves hot, with the cause's code.",
        "host reason",
        {(note["subject"], note["details"]["cause"]["code"]): 1 for note in notes},
    )


def of_steps(actions: Sequence[Action]) -> Iterator[Gauge]:
    yield gauge(
        "recent_steps",
        "Steps that ended in the last hour, with the code of why each was done, or was not.",
        "action outcome reason",
        collections.Counter((one.kind, one.state.lower(), one.code) for one in actions),
    )
    done = (one.input_parameters for one in actions if one.state == "SUCCEEDED")
    yield gauge(
        "recent_moved_bytes",
        "What the moves of the last hour copied, by their plans' estimates.",
        "",
        {(): sum(step.get("copied_mb", 0) for step in done) * 2**20},
    )


def of_pauses(pauses: Sequence[Pause]) -> Iterator[Gauge]:
    yield gauge(
        "paused",
        "1 for each pause in force. That of the whole cloud has no aggregate.",
        "aggregate automatic",
        {(pause.aggregate or "", str(pause.automatic).lower()): 1 for pause in pauses},
    )


def of_hosts(snapshot: Snapshot) -> Iterator[Gauge]:
    states = collections.Counter(map(_state, snapshot.hosts))
    yield gauge("hosts", "Hosts by state.", "state", {name: states[name] for name in HOST_STATES})
    cloud = CloudState(snapshot)
    pools = {min(map(cloud.name, pool)): pool for pool in find_pools(cloud)}
    yield gauge(
        "pool_hosts",
        "The size of each set of hosts that no server can leave, named after its first host.",
        "pool",
        {name: len(pool) for name, pool in pools.items()},
    )
    yield gauge(
        "pool_n_plus_one",
        "1 if the servers of any one host could restart on the pool's other hosts in service.",
        "pool",
        {name: _survives_a_loss(cloud, pool) for name, pool in pools.items()},
    )


def of_samples(snapshot: Snapshot) -> Iterator[Gauge]:
    hosts = zip(snapshot.hosts, Samples(snapshot).host_is_measured, strict=True)
    yield gauge(
        "host_stale",
        "1 for a host in service that has no fresh samples, and so is left alone.",
        "host",
        {host.name: 1 for host, fresh in hosts if _state(host) == "in_service" and not fresh},
    )


def _named(audit: Document) -> tuple[str, str]:
    return audit["uuid"], audit["strategy_name"]


def _interval_s(audit: Document) -> float:
    if audit["interval"].isdigit():
        return int(audit["interval"])
    # A cron schedule's gaps differ. Watcher saves the next time as each run ends.
    last = audit["updated_at"] or audit["created_at"]
    return (parse_time(audit["next_run_time"] or last) - parse_time(last)).total_seconds()


def _state(host: Host) -> str:
    holds = host.parked, host.drained, not host.up, not host.enabled, True
    return HOST_STATES[holds.index(True)]


def _survives_a_loss(cloud: CloudState, pool: Indexes) -> bool:
    if len(pool) == 1:
        return not cloud.residents[pool[0]]
    shortages = Headroom(cloud, pool, cloud.in_service[pool], 1, []).shortages
    return all(one.reason.code == Rule.NEEDED_FOR_BOOT.code for one in shortages)
