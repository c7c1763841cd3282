"""Turn the advice into `resize` steps."""

import collections
import math

import msgspec

from dsm.core.model.plan import Plan, Resize
from dsm.core.model.snapshot import Snapshot
from dsm.core.strategies.rightsize.advice import Advice, advise, describe
from dsm.core.strategies.rightsize.parameters import RightsizeParameters


def resize(snapshot: Snapshot, parameters: RightsizeParameters) -> Plan:
    """A resize is a restart, so the members of a group or service take turns."""
    plan, teams = Plan(), _teams_by_member(snapshot)
    last_step: dict[int, int] = {}
    for advice in advise(snapshot, parameters):
        server = advice.server.id
        if advice.notes:
            plan.note(server, " ".join(advice.notes))
        if advice.is_change:
            step = Resize(
                server=server,
                vcpus=_whole(advice.vcpus),
                memory_mb=_whole(advice.memory_mb),
                flavor=advice.flavor.id if advice.flavor else msgspec.UNSET,
                after=sorted({last_step[team] for team in teams[server] if team in last_step}),
                reason=_reason(advice),
            )
            last_step |= dict.fromkeys(teams[server], plan.add(step))
    return plan


def _teams_by_member(snapshot: Snapshot) -> dict[str, list[int]]:
    """A number for each group and service that a server belongs to."""
    rosters = [g.members for g in snapshot.groups] + [s.members for s in snapshot.services]
    teams = collections.defaultdict(list)
    for number, members in enumerate(rosters):
        for member in members:
            teams[member].append(number)
    return teams


def _reason(advice: Advice) -> str:
    server = advice.server
    peaks = [
        f"{peak:{form}} of {size:,.10g} {unit}"
        for peak, form, size, unit in (
            (advice.peak_cpus, ".2f", server.vcpus, "vCPUs"),
            (advice.peak_memory_mb, ",.0f", server.memory_mb, "MB"),
        )
        if not math.isnan(peak)
    ]
    size = describe(advice.vcpus, advice.memory_mb)
    return (
        f"{server.label} is {'starved' if advice.grows else 'oversized'}: it peaked at "
        f"{' and '.join(peaks)}. It should have {size}"
        f"{f' (flavor {advice.flavor.name})' if advice.flavor else ''}."
    )


def _whole(amount: float) -> float:
    return int(amount) if amount == int(amount) else amount
