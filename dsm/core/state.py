"""The cloud as it will be once the steps so far have run."""

import functools
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from dsm.core import headroom
from dsm.core.allocations import Allocations, Change
from dsm.core.load.samples import CPU, MAX_AGE, MEMORY, Samples
from dsm.core.model.plan import (
    Disable,
    Migrate,
    Park,
    Plan,
    Resize,
    SetRatio,
    Start,
    Step,
    Stop,
    Wake,
)
from dsm.core.model.records import Server
from dsm.core.model.resources import ROUNDING
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats, Mask
from dsm.core.reasons import Reason, Rule, Sizing

LIVE = ("active", "paused")  # The states in which Nova moves a server live.
COLD = ("stopped",)


class _Traffic(NamedTuple):
    """The steps that have touched one host."""

    gate: tuple[int, ...] = ()  # Every further arrival waits for these.
    arrivals: tuple[int, ...] = ()  # Since the gate.
    departures: tuple[tuple[int, int], ...] = ()  # Step and server, that no arrival waits for yet.


class CloudState(Allocations):
    """Planners, the check before an action and the simulator all ask this what may be done."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        hosts = snapshot.hosts
        self.plan = Plan()
        self.in_service: Mask = np.array(
            [h.enabled and h.up and not h.excluded for h in hosts], bool
        )
        self.wakeable: Mask = np.array(
            [h.parked and not (h.enabled or h.excluded) and (h.up or h.powered_off) for h in hosts],
            bool,
        )
        self.drained: Mask = np.array([h.drained and not h.enabled for h in hosts], bool)
        self.wakeable &= ~self.drained
        self.moved: Mask = np.zeros(len(snapshot.servers), bool)
        self._traffic = [_Traffic()] * len(hosts)

    @functools.cached_property
    def samples(self) -> Samples:
        return Samples(self.snapshot)

    def use(self) -> Floats:
        """Each host's cores and MB by the newest samples, NaN if it has none."""
        moved, samples = np.flatnonzero(self.moved), self.samples
        use = samples.hosts_now[: MEMORY + 1].copy()
        for totals, used in zip(use, np.nan_to_num(samples.servers_now[:, moved]), strict=False):
            totals += self.snapshot.sum_by_host(used, self.placement[moved])
            totals -= self.snapshot.sum_by_host(used, samples.placement[moved])
        return use.clip(0)

    def why_fixed(self, server: Server, states: Collection[str] = LIVE) -> Reason | None:
        """Why the server cannot leave its host at all, if it cannot."""
        if server.host is None:
            return Rule.UNPLACED()
        if not server.movable:
            why = server.why_fixed or Rule.IMMOVABLE()
            return Rule.STATED(text=why) if isinstance(why, str) else why
        if server.state not in states:
            return Rule.WRONG_STATE(state=server.state)
        if server.id in self.migrating:
            return Rule.MIGRATING()
        host = self.snapshot.hosts[self.snapshot.host_index[server.host]]
        if not host.up:
            return Rule.SOURCE_DOWN()
        return Rule.SOURCE_EXCLUDED() if host.excluded else None

    def why_unresizable(self, server: Server) -> Reason | None:
        """A resize is a cold move, so hardware that rules out a live one need not stop it."""
        if service := self.service(server):
            return Sizing.SIZED_BY_SERVICE(service=service.name)
        if server.resizable is not None:
            why = server.why_fixed or Sizing.NOT_RESIZABLE()
            server = replace(server, movable=server.resizable, why_fixed=why)
        return server.why_kept or self.why_fixed(server, ("active",))

    def why_out_of_service(self, host: int) -> Reason | None:
        record = self.snapshot.hosts[host]
        if self.in_service[host]:
            return None
        if record.excluded:
            return Rule.EXCLUDED()
        if self.wakeable[host]:
            return Rule.PARKED()
        if self.drained[host]:
            return Rule.IS_DRAINED()
        return Rule.DISABLED() if record.up else Rule.DOWN()

    def check(self, step: Step) -> list[Reason]:
        """Every reason for which the step may not run now."""
        if unknown := list(self._unknown_names(step)):
            return unknown
        return [reason for reason in self._objections(step) if reason]

    def apply(self, step: Step, new_server: Server | None = None) -> int:
        """Add the step to the plan, after those that free the room that it needs. Returns its id.

        `new_server` is what a start creates, if that is more than its service says.
        """
        index = self.snapshot.host_index
        self._journal.append(Change(self.plan.steps, slice(len(self.plan.steps), None), ()))
        self.plan.add(step)
        match step:
            case Migrate():
                server = self.snapshot.server_index[step.server]
                self._arrive(step, self.snapshot.servers[server], index[step.destination])
                self._depart(step, server)
                self.relocate(server, index[step.destination])
                self.assign(self.moved, server, True)
            case Start():
                member = new_server or self._member(step)
                self._arrive(step, member, index[step.host])
                self.claim(member, index[step.host])
            case Park() | Wake() | Disable():
                host, parks = index[step.host], isinstance(step, Park)
                traffic = self._traffic[host]
                left = (number for number, _ in traffic.departures if parks)
                step.after = sorted({*step.after, *traffic.gate, *left})
                self.assign(self._traffic, host, traffic._replace(gate=(step.id,)))
                self.assign(self.in_service, host, isinstance(step, Wake))
                self.assign(self.wakeable, host, parks)
                self.assign(self.drained, host, isinstance(step, Disable))
        return step.id

    def departures(self, host: int) -> list[int]:
        """The steps that take a server off the host, and that nothing waits for yet."""
        return [number for number, _ in self._traffic[host].departures]

    def _arrive(self, step: Step, server: Server, host: int) -> None:
        gate, arrivals, departures = self._traffic[host]
        needed = self._departures_needed(server, host) if departures else ()
        after = {*step.after, *gate}
        if needed:
            # Earlier arrivals go first, or this one could take the room that they count on.
            after.update(arrivals, (number for number, _ in needed))
            left = tuple(departure for departure in departures if departure not in needed)
            self.assign(self._traffic, host, _Traffic((step.id,), (), left))
        else:
            self.assign(self._traffic, host, _Traffic(gate, (*arrivals, step.id), departures))
        step.after = sorted(after)

    def _depart(self, step: Step, server: int) -> None:
        source = int(self.placement[server])
        gate, arrivals, departures = self._traffic[source]
        self.assign(
            self._traffic, source, _Traffic(gate, arrivals, (*departures, (step.id, server)))
        )

    def _departures_needed(self, server: Server, host: int) -> list[tuple[int, int]]:
        """Those of the server's groups and service, and enough others to make room."""
        departures, demands = self._traffic[host].departures, self.resources.demand
        service = self.service(server)
        sets = [group.members for group in self.groups(server)] + [
            service.members if service else ()
        ]
        demand = self.demand(server)
        sure = self.free[:, host] - demands[:, [leaving for _, leaving in departures]].sum(axis=1)
        needed = []
        for number, leaving in departures:
            helps = (demand > np.maximum(sure, 0) + ROUNDING) & (demands[:, leaving] > 0)
            if helps.any() or any(self.snapshot.servers[leaving].id in ids for ids in sets):
                needed.append((number, leaving))
                sure += demands[:, leaving]
        return needed

    def _member(self, step: Start) -> Server:
        if step.server:
            return self.snapshot.servers[self.snapshot.server_index[step.server]]
        return next(one for one in self.snapshot.services if one.name == step.service).new_member

    def _unknown_names(self, step: Step) -> Iterator[Reason]:
        snapshot = self.snapshot
        known: dict[str, Collection[str]] = {
            "server": snapshot.server_index,
            "service": [service.name for service in snapshot.services],
            **dict.fromkeys(("host", "source", "destination"), snapshot.host_index),
        }
        for field, names in known.items():
            if (name := getattr(step, field, None)) and name not in names:
                yield Rule.UNKNOWN(name=name)

    def _objections(self, step: Step) -> Iterator[Reason | None]:
        snapshot, index = self.snapshot, self.snapshot.host_index
        match step:
            case Migrate():
                server = snapshot.servers[snapshot.server_index[step.server]]
                if self.host_of(server) != index[step.source]:
                    yield Rule.NOT_ON_SOURCE(host=step.source)
                    return
                yield self.why_fixed(server, COLD if step.cold else LIVE)
                yield server.why_kept if step.cold else None
                yield self.why_out_of_service(index[step.destination])
                yield from self.refusals(server, index[step.destination])
                yield from self._overloads(step)
            case Start():
                yield self.why_out_of_service(index[step.host])
                yield from self.refusals(self._member(step), index[step.host])
            case Stop():
                service = self.service(snapshot.servers[snapshot.server_index[step.server]])
                if not service or service.name != step.service:
                    yield Rule.NOT_A_MEMBER(service=step.service)
            case Resize() if step.flavor:
                yield self.why_unresizable(snapshot.servers[snapshot.server_index[step.server]])
            case SetRatio() if snapshot.hosts[index[step.host]].excluded:
                yield Rule.EXCLUDED()
            case Park():
                host = index[step.host]
                why = self.why_out_of_service(host) or self._why_in_use(host)
                yield why or headroom.why_needed(self, host, self.in_service, step.spare_hosts)
            case Wake() if not self.wakeable[index[step.host]]:
                yield Rule.NOT_PARKED() if snapshot.hosts[index[step.host]].up else Rule.DOWN()
            case Disable() if not self.wakeable[host := index[step.host]]:
                # A host that someone else disabled keeps their reason, and is theirs to enable.
                record = snapshot.hosts[host]
                if record.up or record.excluded or not record.enabled:
                    yield self.why_out_of_service(host)

    def _why_in_use(self, host: int) -> Reason | None:
        if residents := self.residents[host]:
            return Rule.NOT_EMPTY(servers=[self.snapshot.servers[s].label for s in residents])
        allocated = self.resources.capacity[:, host] - self.free[:, host]
        return Rule.HELD() if (allocated > 1e-3).any() else None

    def _overloads(self, step: Migrate) -> Iterator[Reason]:
        """Whether the destination would be past the step's limits, and worse off than the source.

        That is looser than a strategy's own test, so that it does not second-guess a fresh plan.
        """
        if step.upper_threshold is None:
            return
        snapshot, use = self.snapshot, self.use()
        server = snapshot.server_index[step.server]
        ends = [snapshot.host_index[step.source], snapshot.host_index[step.destination]]
        source, target = (snapshot.hosts[host] for host in ends)
        # A host that was off has no samples yet.
        quiet_s = snapshot.settings.wake_s + (MAX_AGE + 1) * snapshot.interval
        woken = target.parked or (target.changed and snapshot.age(target.changed) < quiet_s)
        if np.isnan(use[CPU, ends[1]]) and not woken:
            yield Rule.UNMEASURED()
        for row, resource, sizes, limit in (
            (CPU, "CPU", (source.cpus, target.cpus), step.upper_threshold),
            (MEMORY, "memory", (source.memory_mb, target.memory_mb), step.memory_threshold or 1),
        ):
            used = np.nan_to_num(self.samples.servers_now[row])
            totals = [np.fmax(use[row, h], used[list(self.residents[h])].sum()) for h in ends]
            share = (totals[1] + used[server]) / sizes[1]
            if share > max(limit, totals[0] / sizes[0]) + ROUNDING:
                yield Rule.OVERLOADS(share=float(share), resource=resource)
