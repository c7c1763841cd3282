"""Turn the advice into `resize` steps."""

import math

import msgspec

from dsm.core.allocations import Allocations
from dsm.core.model.plan import Plan, Resize
from dsm.core.model.records import Host, Server
from dsm.core.model.snapshot import Snapshot
from dsm.core.reasons import Reason, Sizing
from dsm.core.strategies.rightsize.advice import Advice, advise
from dsm.core.strategies.rightsize.parameters import RightsizeParameters

# A resize can end in error, and the next audit must not do the same to the next member.
MEANT_TO_RUN = ("active", "resized", "error")


def resize(snapshot: Snapshot, parameters: RightsizeParameters) -> Plan:
    plan, cloud = Plan(), Allocations(snapshot)
    advised = list(advise(snapshot, parameters))
    # Watcher may have no room for the last notes, so those that ask for action come first.
    for server, host in zip(snapshot.servers, snapshot.placement, strict=True):
        if server.state == "resized" and host >= 0 and not snapshot.hosts[host].excluded:
            _finish(server, plan)
    if left_out := _least_recommendations(advised, snapshot.settings.most_recommendations):
        plan.note("recommendations", Sizing.RECOMMENDATIONS_LEFT_OUT(count=len(left_out)))
    last_step: dict[int, int] = {}  # A resize is a restart, so a group's members take turns.
    for advice in advised:
        server, groups = advice.server, [id(group) for group in cloud.groups(advice.server)]
        for note in advice.notes:
            plan.note(server.id, note)
        if any(advice.change) and server.id not in left_out:
            step = Resize(
                server=server.id,
                vcpus=_whole(advice.vcpus),
                memory_mb=_whole(advice.memory_mb),
                flavor=advice.flavor.id if advice.flavor else msgspec.UNSET,
                behind=sorted({last_step[group] for group in groups if group in last_step}),
                reason=_reason(advice),
            )
            last_step |= dict.fromkeys(groups, plan.add(step))
    return plan


def peers(cloud: Allocations, server_id: str) -> list[str]:
    """The members of its groups that must be serving when the server's turn comes."""
    servers, rows = cloud.snapshot.servers, cloud.snapshot.server_index
    members = {one for group in cloud.groups(servers[rows[server_id]]) for one in group.members}
    known = (servers[rows[member]] for member in members - {server_id} if member in rows)
    return sorted(peer.id for peer in known if peer.host and peer.state in MEANT_TO_RUN)


def why_out_of_place(source: Host, destination: Host) -> Reason | None:
    """Nova's scheduler chooses a resized server's host, and knows nothing of DSM's bounds."""
    if destination.excluded:
        difference = Sizing.LANDED_OUT_OF_SCOPE()
    elif destination.zone != source.zone:
        difference = Sizing.LANDED_IN_OTHER_ZONE()
    elif destination.aggregates != source.aggregates:
        difference = Sizing.LANDED_IN_OTHER_AGGREGATES()
    else:
        return None
    return Sizing.RESIZED_OUT_OF_PLACE(
        source=source.name, destination=destination.name, difference=difference
    )


def _finish(server: Server, plan: Plan) -> None:
    """Confirm a resize whose applier died."""
    if server.resize_confirmable and not server.why_kept:
        reason = Sizing.NEVER_CONFIRMED(server=server.label)
        plan.add(
            Resize(server=server.id, vcpus=server.vcpus, memory_mb=server.memory_mb, reason=reason)
        )
    else:
        why = server.why_kept or Sizing.RESIZED_BY_ANOTHER()
        plan.note(server.id, Sizing.LEFT_UNCONFIRMED(why=why))


def _least_recommendations(advised: list[Advice], most: int | None) -> set[str]:
    """Of the servers that have not opted in, all but those whose size would change most."""
    shown = [one for one in advised if any(one.change) and not one.server.resize_opted_in]
    shown.sort(key=lambda one: tuple(map(abs, one.change)), reverse=True)
    return set() if most is None else {one.server.id for one in shown[most:]}


def _reason(advice: Advice) -> Reason:
    server, amounts = advice.server, {"vcpus": advice.vcpus, "memory_mb": advice.memory_mb}
    peaks = [
        Sizing.CPU_PEAK(peak=advice.peak_cpus, size=float(server.vcpus)),
        Sizing.MEMORY_PEAK(peak=advice.peak_memory_mb, size=float(server.memory_mb)),
    ]
    size = Sizing.SIZE(**amounts)
    return (Sizing.STARVED if max(advice.change) > 0 else Sizing.OVERSIZED)(
        server=server.label,
        peaks=[peak for peak in peaks if not math.isnan(peak.details["peak"])],
        size=Sizing.FLAVOR_SIZE(flavor=advice.flavor.name, size=size) if advice.flavor else size,
    )


def _whole(amount: float) -> float:
    return int(amount) if amount == int(amount) else amount
