"""Dual-threshold migration: `balance` uses the upper threshold, `consolidate` both."""

from dsm.core.migration import notes, trigger
from dsm.core.migration.drain import drain
from dsm.core.migration.parameters import BalanceParameters, ConsolidateParameters
from dsm.core.migration.pools import find_pools
from dsm.core.migration.projection import Projection
from dsm.core.migration.relief import relieve
from dsm.core.migration.spare import Spare, wake_for_spare_room
from dsm.core.model.plan import Plan, Wake
from dsm.core.model.snapshot import Snapshot


def balance(snapshot: Snapshot, parameters: BalanceParameters) -> Plan:
    """Relieve hot hosts."""
    cloud = Projection(snapshot, parameters)
    _wake_hosts_in_use(cloud)
    _relieve(cloud, may_wake=False)
    return cloud.plan


def consolidate(snapshot: Snapshot, parameters: ConsolidateParameters) -> Plan:
    """Wake hosts where room is short, relieve hot ones, then drain and park what is not needed."""
    if not snapshot.hosts:
        return Plan()
    cloud = Projection(snapshot, parameters)
    pools = find_pools(snapshot, cloud.rules)
    _wake_hosts_in_use(cloud)
    wake_for_spare_room(cloud, pools, parameters.spare_hosts)
    low = trigger.low_hosts(cloud)
    _relieve(cloud, may_wake=True)
    if not cloud.plan.of(Wake):
        cloud.load.discount_lulls()
        counted = cloud.awake & cloud.load.host_is_measured
        drain(cloud, Spare(cloud, pools, parameters.spare_hosts, counted), low)
    return cloud.plan


def _relieve(cloud: Projection, *, may_wake: bool) -> None:
    notes.note_exclusions(cloud)
    if not cloud.policy.low_hosts_receive:
        cloud.receives &= ~(trigger.low_hosts(cloud) & cloud.rules.in_service)  # Bar no woken host.
    over_just_now = trigger.over_just_now(cloud)
    cloud.receives &= ~over_just_now
    hot_hosts = relieve(cloud, may_wake=may_wake)
    notes.note_unrelieved(cloud, hot_hosts)
    notes.note_spikes(cloud, over_just_now, hot_hosts)


def _wake_hosts_in_use(cloud: Projection) -> None:
    """Repair what a crash, or a server that arrived at the last moment, left behind."""
    for host in cloud.wakeable().tolist():
        if cloud.residents[host]:
            cloud.wake(host, "It is parked, yet it holds servers.")
