"""Dual-threshold migration, by both thresholds."""

from dsm.core.limits import why_unsettled
from dsm.core.model.plan import Plan
from dsm.core.model.records import PATCH_TRAITS
from dsm.core.model.snapshot import Snapshot
from dsm.core.pools import find_pools
from dsm.core.reasons import Held, Move, Reason, Room
from dsm.core.strategies.migration import notes, trigger
from dsm.core.strategies.migration.drain import drain
from dsm.core.strategies.migration.parameters import ConsolidateParameters
from dsm.core.strategies.migration.planner import Planner
from dsm.core.strategies.migration.relief import relieve
from dsm.core.strategies.migration.spare import wake_for_room
from dsm.core.strategies.repairs import mend_groups, wake_for_failed_boots

ROOM_KEPT_S = 2 * 3600


def consolidate(snapshot: Snapshot, parameters: ConsolidateParameters) -> Plan:
    """Wake hosts where room is short, relieve hot ones, then drain and park what is not needed."""
    cloud = Planner(snapshot, parameters, snapshot.settings.consolidate_stopped_servers)
    pools, low = find_pools(cloud), trigger.low_hosts(cloud)
    cloud.keep_to_budget("relief")
    cloud.wake_hosts_in_use()
    notes.note_exclusions(cloud)
    for pool in pools:
        wake_for_room(cloud, pool, parameters.spare_hosts)
    notes.note_unrelieved(cloud, relieve(cloud, may_wake=True))
    wake_for_failed_boots(cloud)
    in_flux = mend_groups(cloud) | cloud.was_woken

    # Many hosts down at once is an outage, whose end and extent nobody knows yet.
    down = [h.name for n, h in enumerate(snapshot.hosts) if not h.up and cloud.residents[n]]
    if len(down) >= max(2, len(snapshot.hosts) / 10):
        cloud.plan.note("hosts", Move.MANY_HOSTS_DOWN(hosts=down))
        return cloud.plan
    if why := _why_patching(snapshot) or cloud.keep_to_budget("routine") or why_unsettled(snapshot):
        cloud.plan.note("hosts", Held.NOTHING_PARKED(cause=why))
        return cloud.plan
    for number, host in enumerate(snapshot.hosts):
        # Room that an operator has asked for is neither filled nor parked before it can be used.
        if host.room_made and snapshot.age(host.room_made) < ROOM_KEPT_S:
            cloud.accepts[number] = cloud.drainable[number] = False
            cloud.plan.note(host.name, Room.ROOM_KEPT())
    for pool in pools:
        if not in_flux[pool].any():
            drain(cloud, pool, low, parameters.spare_hosts)
    if not (cloud.plan.steps or cloud.plan.notes):
        cloud.plan.note("hosts", Move.NONE_TO_SPARE(spare_hosts=parameters.spare_hosts))
    return cloud.plan


def _why_patching(snapshot: Snapshot) -> Reason | None:
    """Packing would move servers back onto hosts that are yet to be patched."""
    marked = [h.name for h in snapshot.hosts if any(t.startswith(PATCH_TRAITS) for t in h.traits)]
    return Held.PATCHING(hosts=marked) if marked else None
