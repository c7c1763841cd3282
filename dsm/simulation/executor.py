"""Carry a plan out on a simulated cloud, as Watcher's applier and Nova would."""

import functools
import itertools
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from dsm.core import ordering
from dsm.core.load.cost import move_costs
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
from dsm.core.model.records import Migration
from dsm.core.model.snapshot import NO_HOST, Snapshot
from dsm.core.model.usage import Floats
from dsm.core.reasons import Rule
from dsm.core.reasons.rules import CAUTIONS
from dsm.core.state import CloudState

POOLED = "shelved_offloaded"
# DSM's own standards, which would be unfair to hold another policy to.
_NOT_ENFORCED = CAUTIONS | {rule.code for rule in Rule if rule.name.startswith("NEEDED_FOR")}


class Costs(NamedTuple):
    """How long steps take follows from the cloud's `Settings`."""

    copy_cores: float = 1  # Busy at each end while a migration runs.
    instant: bool = False  # Moves and wakes take no time.


NO_COSTS = Costs(0, instant=True)


class _Copy(NamedTuple):
    hosts: list[int]
    start_s: float
    end_s: float


class Executor:
    """The cloud as it is, following `advance`. Times are seconds from the first sample.

    Arrays go by the rows of the first snapshot, which lacks members that are created later.
    """

    def __init__(self, cloud: Snapshot, costs: Costs) -> None:
        self._cloud, self._costs = cloud, costs
        self.hosts, self.groups = list(cloud.hosts), list(cloud.groups)
        self.servers = {server.id: server for server in cloud.servers}
        self.services = {service.name: service for service in cloud.services}
        self.migrations: list[Migration] = []
        self.refused, self.copied_mb, self.busy_until_s = 0, 0.0, 0.0

        self.placement = cloud.placement.copy()
        self.powered = np.array([host.up and not host.parked for host in cloud.hosts], bool)
        self.powered[self.placement[self.placement != NO_HOST]] = True
        # The most that each server can use, by meter, once it has been resized.
        self.caps = np.full((len(cloud.server_use), len(cloud.servers)), np.inf)
        self._copies: list[_Copy] = []
        self._events: list[tuple[float, Callable[[], None]]] = []
        self._serials = itertools.count(1)

    def start(self, snapshot: Snapshot, plan: Plan, now_s: float) -> None:
        """Time each step that may run. The others are counted."""
        steps = _runnable(snapshot, plan) if plan.steps else []
        self.refused += len(plan.steps) - len(steps)
        ends: list[float] = []
        for step in steps:
            start_s = max((ends[other] for other in (*step.after, *step.behind)), default=now_s)
            ends.append(end_s := start_s + self._seconds(step))
            if isinstance(step, Migrate):
                hosts = [snapshot.host_index[name] for name in (step.source, step.destination)]
                self._copies.append(_Copy(hosts, start_s, end_s))
            elif isinstance(step, Wake):  # It draws power while it boots.
                self._at(start_s, self.powered.put, snapshot.host_index[step.host], True)
            self._at(end_s, self._finish, step, end_s)
        self.busy_until_s = max(ends, default=0)

    def advance(self, since_s: float, now_s: float) -> Floats:
        """Finish what is due, and give the cores that migrations kept busy on each host."""
        while due := [event for event in self._events if event[0] <= now_s]:
            self._events = [event for event in self._events if event[0] > now_s]
            for _, happen in sorted(due, key=lambda event: event[0]):
                happen()
        busy_s = np.zeros(len(self.hosts))
        for copy in self._copies:
            busy_s[copy.hosts] += max(min(copy.end_s, now_s) - max(copy.start_s, since_s), 0)
        self._copies = [copy for copy in self._copies if copy.end_s > now_s]
        return self._costs.copy_cores * busy_s / (now_s - since_s)

    def clock(self, seconds: float) -> datetime:
        return self._cloud.time + timedelta(seconds=seconds)

    def _at(self, seconds: float, change: Callable[..., None], *args: Any, **fields: Any) -> None:
        self._events.append((seconds, functools.partial(change, *args, **fields)))

    def _seconds(self, step: Step) -> float:
        if self._costs.instant:
            return 0
        if isinstance(step, Migrate):
            return step.seconds
        return self._cloud.settings.wake_s if isinstance(step, Wake) else 0

    def _finish(self, step: Step, now_s: float) -> None:
        now = self.clock(now_s)
        match step:
            case Migrate():
                self._update_server(step.server, host=step.destination)
                move = {name: getattr(step, name) for name in ("server", "source", "destination")}
                self.migrations.append(Migration(**move, status="completed", time=now))
                self.copied_mb += step.copied_mb
            case Park() | Wake():
                on = self.powered[self._cloud.host_index[step.host]] = isinstance(step, Wake)
                self._update_host(
                    step.host, enabled=on, parked=not on, up=True, powered_off=False, changed=now
                )
            case Disable():
                self.powered[self._cloud.host_index[step.host]] = True
                self._update_host(step.host, enabled=False, drained=True, parked=False, changed=now)
            case SetRatio():
                self._update_host(step.host, **{f"{step.resource}_ratio": step.ratio})
            case Resize():
                self._resize(step)
            case Start():
                self._start_member(step, now_s)
            case Stop():
                self._stop_member(step, now)
            case _:
                raise NotImplementedError(f"The simulator cannot carry out `{step.action}`.")

    def _resize(self, step: Resize) -> None:
        size = {"vcpus": step.vcpus, "memory_mb": step.memory_mb}
        self._update_server(step.server, flavor=step.flavor or None, **size)
        if (row := self._cloud.server_index.get(step.server)) is not None:
            self.caps[:2, row] = step.vcpus, step.memory_mb

    def _start_member(self, step: Start, now_s: float) -> None:
        service = self.services[step.service]
        if not (member := step.server):
            member = f"{service.new_member_id} {next(self._serials)}"
            self.servers[member] = replace(service.new_member, id=member)
            self.services[service.name] = replace(service, members=(*service.members, member))
            for row, group in enumerate(self.groups):
                if service.new_member_id in group.members:
                    self.groups[row] = replace(group, members=(*group.members, member))
        self._update_server(member, host=step.host, state="building")
        self._at(now_s + service.boot_time, self._boot, member)

    def _boot(self, member: str) -> None:
        if member in self.servers and self.servers[member].state == "building":
            self._update_server(member, state="active")

    def _stop_member(self, step: Stop, now: datetime) -> None:
        service = self.services[step.service]
        self._update_server(step.server, host=None, state=POOLED)
        members = service.members
        if service.can_create:  # Otherwise it goes back to the pool.
            members = tuple(member for member in members if member != step.server)
            del self.servers[step.server]
        self.services[service.name] = replace(service, members=members, stops=(*service.stops, now))

    def _update_host(self, name: str, /, **fields: Any) -> None:
        row = self._cloud.host_index[name]
        self.hosts[row] = replace(self.hosts[row], **fields)

    def _update_server(self, server: str, **fields: Any) -> None:
        record = self.servers[server] = replace(self.servers[server], **fields)
        if (row := self._cloud.server_index.get(server)) is not None:
            self.placement[row] = self._cloud.host_index.get(record.host or "", NO_HOST)


def _runnable(snapshot: Snapshot, plan: Plan) -> list[Step]:
    """The steps that Nova allows and whose `after` succeeded, numbered anew, costed and queued."""
    cloud = CloudState(snapshot)
    ids: dict[int, int] = {}
    for step in plan.steps:
        if all(other in ids for other in step.after) and all(
            reason.code in _NOT_ENFORCED for reason in cloud.check(step)
        ):
            after = [ids[other] for other in step.after]
            behind = [ids[other] for other in step.behind if other in ids]
            ids[step.id] = cloud.apply(replace(step, after=after, behind=behind))
    if moves := cloud.plan.of(Migrate):
        costs = move_costs(snapshot, cloud.samples)
        for move in moves:
            row = snapshot.server_index[move.server]
            move.copied_mb, move.seconds = float(costs.copied_mb[row]), float(costs.seconds[row])
    ordering.take_turns(snapshot, cloud.plan)
    return cloud.plan.steps
