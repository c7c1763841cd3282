"""Dual-threshold migration, by both thresholds."""

from dsm.core.headroom import find_pools
from dsm.core.limits import why_unsettled
from dsm.core.model.plan import Plan
from dsm.core.model.snapshot import Snapshot
from dsm.core.reasons import Held, Move
from dsm.core.strategies.migration import notes, trigger
from dsm.core.strategies.migration.drain import drain
from dsm.core.strategies.migration.parameters import ConsolidateParameters
from dsm.core.strategies.migration.planner import Planner
from dsm.core.strategies.migration.relief import relieve
from dsm.core.strategies.migration.spare import wake_for_room


def consolidate(snapshot: Snapshot, parameters: ConsolidateParameters) -> Plan:
    """Wake hosts where room is short, relieve hot ones, then drain and park what is not needed."""
    cloud = Planner(snapshot, parameters)
    pools, low = find_pools(cloud), trigger.low_hosts(cloud)
    cloud.keep_to_budget("relief")
    cloud.wake_hosts_in_use()
    notes.note_exclusions(cloud)
    for pool in pools:
        wake_for_room(cloud, pool, parameters.spare_hosts)
    notes.note_unrelieved(cloud, relieve(cloud, may_wake=True))

    # Many hosts down at once is an outage, whose end and extent nobody knows yet.
    down = [h.name for n, h in enumerate(snapshot.hosts) if not h.up and cloud.residents[n]]
    if len(down) >= max(2, len(snapshot.hosts) / 10):
        cloud.plan.note("hosts", Move.MANY_HOSTS_DOWN(hosts=down))
        return cloud.plan
    if why := cloud.keep_to_budget("routine") or why_unsettled(snapshot):
        cloud.plan.note("hosts", Held.NOTHING_PARKED(cause=why))
        return cloud.plan
    for pool in pools:
        if not cloud.was_woken[pool].any():
            drain(cloud, pool, low, parameters.spare_hosts)
    if not (cloud.plan.steps or cloud.plan.notes):
        cloud.plan.note("hosts", Move.NONE_TO_SPARE(spare_hosts=parameters.spare_hosts))
    return cloud.plan
