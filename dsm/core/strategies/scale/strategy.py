"""RU-2S QoS: as many members as the response-time goal needs, on as few hosts as is safe."""

import collections
import functools
import heapq
from collections.abc import Sequence

import msgspec
import numpy as np

from dsm.core.model.plan import Plan, Start, Stop, Wake
from dsm.core.model.records import Server
from dsm.core.model.snapshot import Snapshot
from dsm.core.strategies.scale.case import Case, cases
from dsm.core.strategies.scale.hosts import host_to_start_on, host_to_stop_on
from dsm.core.strategies.scale.parameters import ScaleParameters
from dsm.core.strategies.scale.recruits import Recruits

HISTORY_S = 2 * 3600


def scale(snapshot: Snapshot, parameters: ScaleParameters) -> Plan:
    scaler = _Scaler(snapshot, cases(snapshot, parameters))
    for case in scaler.cases:
        scaler.clear_failed(case)
        scaler.shrink(case)
    scaler.grow()
    for case in scaler.cases:
        scaler.remark(case)
    return scaler.plan


class _Scaler:
    def __init__(self, snapshot: Snapshot, cases: Sequence[Case]) -> None:
        self.snapshot, self.cases, self.plan = snapshot, cases, Plan()
        self._enabled = np.array([host.enabled for host in snapshot.hosts], bool)
        self._wakeable = np.array(
            [h.parked and (h.up or h.powered_off) and not h.excluded for h in snapshot.hosts], bool
        )
        self._wakes: dict[int, int] = {}

    @functools.cached_property
    def _recruits(self) -> Recruits:
        return Recruits(self.snapshot, {case.service.name: case.members for case in self.cases})

    def clear_failed(self, case: Case) -> None:
        for server in case.members.failed:
            reason = "It is left over from a failed build or an unfinished stop."
            self.plan.add(Stop(service=case.service.name, server=server.id, reason=reason))

    def shrink(self, case: Case) -> None:
        """Stop members while the rest can take what recent rates call for."""
        service, members, layout, demand = case
        if demand is None or demand.kept is None or members.building:
            return
        # No member of a service that misses its deadline is surplus.
        wanted = layout.members_for(demand.kept) if layout.deadline_is_possible else layout.size
        enough = min(max(wanted, service.min), service.max)
        if layout.size <= enough:
            return
        stoppable, kept = self._stoppable(members.serving)
        while layout.size > enough:
            hosts = np.array([host for host, servers in stoppable.items() if servers], np.intp)
            host = host_to_stop_on(layout, hosts, demand.kept, self._enabled[hosts])
            if host is None:
                for member, why in kept.items():
                    self.plan.note(member, f"Not stopped, since {why}.")
                return
            reason = (
                f"{layout.size} members are more than the maximum of {service.max}."
                if layout.size > service.max
                else f"The rate is {demand.latest:.5g}/s, and without this member the goal holds "
                f"up to {layout.capacity(without_one_on=host):.5g}/s."
            )
            self.plan.add(Stop(service=service.name, server=stoppable[host].pop(), reason=reason))
            layout.remove(host)

    def grow(self) -> None:
        """Start one member at a time for the neediest service, so that scarce room is shared."""
        queue = sorted((case.coverage, n) for n, case in enumerate(self.cases))
        while queue and queue[0][0] < 1:
            _, n = heapq.heappop(queue)
            case = self.cases[n]
            if obstacle := self._start_one(case):
                self.plan.note(case.service.name, f"{case.shortfall} No more can start: {obstacle}")
            else:
                heapq.heappush(queue, (case.coverage, n))

    def remark(self, case: Case) -> None:
        service, members, layout, demand = case
        note = functools.partial(self.plan.note, service.name)
        if demand is None:
            note("No fresh sample of the request rate, so it is not scaled. Check its query.")
        elif demand.kept is None and layout.size > max(
            layout.members_for(case.needed), service.min
        ):
            note("Not scaled in, since recent samples of the request rate are missing.")
        if not layout.deadline_is_possible:
            note(
                f"The deadline of {service.deadline:g} s cannot be met: a request alone takes "
                f"{1 / service.service_rate:.3g} s. It grows to keep members at most half busy, "
                "and is not scaled in."
            )
        if len(layout.hosts) and not layout.is_stable(layout.hosts, 0).all():
            bound = layout.policy.max_outage
            note(f"Its members share too few hosts: Bs is {layout.outage:.3g}, above {bound:g}.")
        elif not layout.is_spread(layout.hosts, 0).all():
            note("All its members share one host. An anti-affinity group would keep them apart.")
        for member, why in members.idle.items():
            self.plan.note(member, f"It serves nothing for {service.name}, since {why}.")

    def _start_one(self, case: Case) -> str | None:
        """Return what binds, if no member can start."""
        service, members, layout, _ = case
        if layout.size + len(members.idle) >= service.max:
            idle = f", and {len(members.idle)} of them serve nothing" if members.idle else ""
            return f"it is at its maximum of {service.max} members{idle}."
        rules, tried = self._recruits.rules, False
        usable = np.flatnonzero(rules.in_service | self._wakeable)
        for server in self._recruits.candidates(service):
            hosts, tried = usable[rules.allows(server, usable)], True
            awake, preference = rules.in_service[hosts], rules.preference(server, hosts)
            if (
                host := host_to_start_on(layout, hosts, case.needed, awake, preference)
            ) is not None:
                self._start(case, server, host)
                return None
        if service.can_create and (lacking := self._recruits.lacking_quota(service)):
            return f"the project's quota of {lacking} is used up."
        if tried:
            return "no host that Nova's rules allow has the capacity for one."
        return "its pool has no shelved server left that may be started."

    def _start(self, case: Case, server: Server, host: int) -> None:
        service, name = case.service, self.snapshot.hosts[host].name
        if not self._recruits.rules.in_service[host]:
            reason = f"{service.name} needs room for a member."
            self._wakes[host] = self.plan.add(Wake(host=name, reason=reason))
            self._recruits.rules.in_service[host] = True
        step = Start(
            service=service.name,
            host=name,
            server=msgspec.UNSET if server.id == service.newcomer_id else server.id,
            after=[self._wakes[host]] if host in self._wakes else [],
            reason=case.shortfall,
        )
        self.plan.add(step)
        self._recruits.enlist(service, server, host)
        case.layout.add(host)

    def _stoppable(self, servers: list[Server]) -> tuple[dict[int, list[str]], dict[str, str]]:
        """The members that may be stopped, by host, and why the others may not."""
        stoppable, kept = collections.defaultdict(list), {}
        for server in servers:
            if why := self._recruits.rules.why_fixed(server):
                kept[server.id] = why
            else:
                stoppable[self.snapshot.host_index[server.host or ""]].append(server.id)
        return stoppable, kept
