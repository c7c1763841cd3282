"""RU-2S QoS: as many members as the response-time goal needs, on as few hosts as is safe."""

import collections
import functools
import heapq

import msgspec
import numpy as np

from dsm.core.model.plan import Plan, Start, Stop, Wake
from dsm.core.model.records import Server
from dsm.core.model.snapshot import Snapshot
from dsm.core.reasons import Reason, Scaling
from dsm.core.search import choose_host
from dsm.core.state import CloudState
from dsm.core.strategies.scale.case import Case, cases
from dsm.core.strategies.scale.hosts import host_to_stop_on, start_scores
from dsm.core.strategies.scale.parameters import ScaleParameters
from dsm.core.strategies.scale.source import MemberSource, with_new_members_in_groups

HISTORY_S = 2 * 3600


def scale(snapshot: Snapshot, parameters: ScaleParameters) -> Plan:
    services = cases(snapshot, parameters)
    members = {case.service.name: case.members for case in services}
    cloud = CloudState(with_new_members_in_groups(snapshot, members))
    for case in services:
        for server in case.members.failed:
            reason = Scaling.LEFT_OVER_MEMBER()
            cloud.apply(Stop(service=case.service.name, server=server.id, reason=reason))
        _shrink(cloud, case)
    _grow(cloud, services, MemberSource(snapshot, members))
    for case in services:
        _remark(cloud.plan, case)
    if not services:
        cloud.plan.note("services", Scaling.NO_SERVICES())
    return cloud.plan


def _shrink(cloud: CloudState, case: Case) -> None:
    """Stop members while the rest can take what recent rates call for."""
    service, members, layout, demand = case
    if demand is None or demand.kept is None or members.building:
        return
    # No member of a service that misses its deadline is surplus.
    wanted = layout.members_for(demand.kept) if layout.deadline_is_possible else layout.size
    enough = min(max(wanted, service.min), service.max)
    fewest = min(case.fewest_members(cloud.snapshot), service.max)
    stoppable, kept = collections.defaultdict(list), {}
    for server in members.serving if layout.size > enough else ():
        if why := cloud.why_fixed(server, ("active",)):
            kept[server.id] = why
        else:
            stoppable[cloud.host_of(server)].append(server.id)
    while layout.size > max(enough, fewest):
        hosts = np.array([host for host, servers in stoppable.items() if servers], np.intp)
        host = host_to_stop_on(layout, hosts, demand.kept, cloud.in_service[hosts])
        if host is None:
            for member, why in kept.items():
                cloud.plan.note(member, Scaling.NOT_STOPPED(why=why))
            return
        capacity = float(layout.capacity(without_one_on=host))
        reason = Scaling.SURPLUS_MEMBER(rate=demand.latest, capacity=capacity)
        if layout.size > service.max:
            reason = Scaling.ABOVE_MAXIMUM(members=layout.size, max=service.max)
        cloud.apply(Stop(service=service.name, server=stoppable[host].pop(), reason=reason))
        layout.remove(host)
    if layout.size > enough:
        cloud.plan.note(service.name, Scaling.HALF_STOPPED(delay_s=layout.policy.scale_in_delay))


def _grow(cloud: CloudState, services: list[Case], source: MemberSource) -> None:
    """Start one member at a time for the neediest service, so that scarce room is shared."""
    queue = sorted((case.coverage, n) for n, case in enumerate(services))
    while queue and queue[0][0] < 1:
        _, n = heapq.heappop(queue)
        case = services[n]
        if why := _start_one(cloud, case, source):
            note = Scaling.CANNOT_GROW(shortfall=case.shortfall, why=why)
            cloud.plan.note(case.service.name, note)
        else:
            heapq.heappush(queue, (case.coverage, n))


def _start_one(cloud: CloudState, case: Case, source: MemberSource) -> Reason | None:
    """Return what binds, if no member can start."""
    service, members, layout, _ = case
    if layout.size + len(members.idle) >= service.max:
        return Scaling.AT_MAXIMUM(max=service.max, idle=len(members.idle))
    if layout.size >= case.most_members:
        return Scaling.SURGE_UNCONFIRMED(most=case.most_members)
    usable, why = np.flatnonzero(cloud.in_service | cloud.wakeable), Scaling.POOL_EMPTY()
    score = functools.partial(start_scores, layout, case.needed, cloud.in_service)
    for server in source.candidates(service):
        if (host := choose_host(cloud, server, usable, score)) is not None:
            _start(cloud, case, server, host)
            source.take(service, server)
            return None
        why = Scaling.NO_HOST_FOR_MEMBER()
    if service.can_create and (lacking := source.lacking_quota(service)):
        return Scaling.QUOTA_USED_UP(resource=lacking)
    return why


def _start(cloud: CloudState, case: Case, server: Server, host: int) -> None:
    service, name = case.service, cloud.name(host)
    if not cloud.in_service[host]:
        cloud.apply(Wake(host=name, reason=Scaling.ROOM_FOR_MEMBER(service=service.name)))
    pooled = msgspec.UNSET if server.id == service.new_member_id else server.id
    step = Start(service=service.name, host=name, server=pooled, reason=case.shortfall)
    cloud.apply(step, server)
    case.layout.add(host)


def _remark(plan: Plan, case: Case) -> None:
    service, members, layout, demand = case
    note = functools.partial(plan.note, service.name)
    if demand is None:
        note(Scaling.RATE_STALE())
    elif demand.kept is None and layout.size > max(layout.members_for(case.needed), service.min):
        note(Scaling.RATE_GAP())
    if not layout.deadline_is_possible:
        request_s = 1 / service.service_rate
        note(Scaling.DEADLINE_IMPOSSIBLE(deadline_s=service.deadline, request_s=request_s))
    if len(layout.hosts) and not layout.is_stable(layout.hosts, 0).all():
        note(Scaling.OUTAGE_PAST_BOUND(outage=layout.outage, bound=layout.policy.max_outage))
    elif not layout.is_spread(layout.hosts, 0).all():
        note(Scaling.MEMBERS_ON_ONE_HOST())
    for member, why in members.idle.items():
        plan.note(member, Scaling.SERVES_NOTHING(service=service.name, why=why))
