"""Carry a plan out on a simulated cloud, as Watcher's applier and Nova would."""

import collections
import dataclasses
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from dsm.core.model.plan import Migrate, Park, Plan, Step, Wake
from dsm.core.model.records import Migration
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats
from dsm.core.rules import Rules


class Costs(NamedTuple):
    copy_s_per_gb: float = 4  # About 2 Gbit/s.
    copy_cores: float = 1  # Busy at each end while a migration runs.
    wake_s: float = 300  # At idle power, and serving nothing.
    parallel: int = 4  # Migrations at once, and no more than one at any host.


NO_COSTS = Costs(0, 0, 0)


class _Copy(NamedTuple):
    server: int
    source: int
    destination: int
    start_s: float
    end_s: float


class Executor:
    """Times are seconds from the first sample.

    The records show the cloud as it will be once the plan is done, which is when the next audit
    reads them. `placement` and `powered` show it as it is, and follow `advance`.
    """

    def __init__(self, cloud: Snapshot, costs: Costs) -> None:
        self._cloud, self._costs = cloud, costs
        self.hosts, self.servers = list(cloud.hosts), list(cloud.servers)
        self.migrations: list[Migration] = []
        self.refused = 0
        self.busy_until_s = 0.0

        self.placement = cloud.placement.copy()
        self.powered = np.array([host.up and not host.parked for host in cloud.hosts], bool)
        self.powered[self.placement[self.placement >= 0]] = True
        self.finished_migrations = 0
        self._copies: list[_Copy] = []
        self._switches: list[tuple[float, int, bool]] = []
        self._rules: Rules | None = None

    def start(self, plan: Plan, now_s: float, memory_used_mb: Floats) -> None:
        """Time each step. One that Nova would refuse is counted and skipped."""
        self._rules = None
        ends: dict[int, float] = {}
        host_free_s: dict[str, float] = collections.defaultdict(float)
        lane_free_s = [0.0] * self._costs.parallel
        for step in plan.steps:
            ready_s = ends[step.id] = max((ends[earlier] for earlier in step.after), default=now_s)
            if not self._allows(step):
                self.refused += 1
            elif isinstance(step, Migrate):
                start_s = max(ready_s, host_free_s[step.source], host_free_s[step.destination])
                # The lane that would idle least, which leaves the others for later steps.
                idle = [free_s for free_s in lane_free_s if free_s <= start_s]
                lane = lane_free_s.index(max(idle, default=min(lane_free_s)))
                end_s = self._migrate(step, max(start_s, lane_free_s[lane]), memory_used_mb)
                ends[step.id] = lane_free_s[lane] = end_s
                host_free_s[step.source] = host_free_s[step.destination] = end_s
            elif isinstance(step, Park | Wake):
                ends[step.id] = self._switch(step, ready_s)
        self.busy_until_s = max(ends.values(), default=0)

    def advance(self, since_s: float, now_s: float) -> Floats:
        """Finish what is due, and give the cores that migrations kept busy on each host."""
        busy_s = np.zeros(len(self.hosts))
        for copy in self._copies:
            overlap_s = min(copy.end_s, now_s) - max(copy.start_s, since_s)
            busy_s[[copy.source, copy.destination]] += max(overlap_s, 0)
            if copy.end_s <= now_s:
                self.placement[copy.server] = copy.destination
                self.finished_migrations += 1
        for at_s, host, on in self._switches:
            if at_s <= now_s:
                self.powered[host] = on
        self._copies = [copy for copy in self._copies if copy.end_s > now_s]
        self._switches = [switch for switch in self._switches if switch[0] > now_s]
        return self._costs.copy_cores * busy_s / (now_s - since_s)

    def clock(self, seconds: float) -> datetime:
        return self._cloud.time + timedelta(seconds=seconds)

    def _allows(self, step: Step) -> bool:
        if isinstance(step, Migrate):
            # Rules free nothing when a server leaves, so look afresh before refusing.
            if not (self._rules and self._takes(self._rules, step)):
                now = dataclasses.replace(self._cloud, hosts=self.hosts, servers=self.servers)
                self._rules = Rules(now)
                return self._takes(self._rules, step)
            return True
        if not isinstance(step, Park | Wake):
            return False
        host = self.hosts[self._cloud.host_index[step.host]]
        if isinstance(step, Wake):
            return host.parked and (host.up or host.powered_off)
        return host.enabled and all(server.host != host.name for server in self.servers)

    def _takes(self, rules: Rules, step: Migrate) -> bool:
        server = self.servers[self._cloud.server_index[step.server]]
        destination = self._cloud.host_index[step.destination]
        host = self.hosts[destination]
        if server.host != step.source or rules.why_fixed(server) or not (host.enabled and host.up):
            return False
        if allowed := bool(rules.allows(server, np.array([destination]))[0]):
            rules.claim(server, destination)
        return allowed

    def _migrate(self, step: Migrate, start_s: float, memory_used_mb: Floats) -> float:
        row, hosts = self._cloud.server_index[step.server], self._cloud.host_index
        server = self.servers[row] = replace(self.servers[row], host=step.destination)
        copied_gb = memory_used_mb[row] / 1024 + server.copied_disk_gb
        end_s = start_s + copied_gb * self._costs.copy_s_per_gb
        self._copies.append(_Copy(row, hosts[step.source], hosts[step.destination], start_s, end_s))
        self.migrations.append(
            Migration(
                server=step.server,
                source=step.source,
                destination=step.destination,
                status="completed",
                time=self.clock(end_s),
            )
        )
        return end_s

    def _switch(self, step: Park | Wake, start_s: float) -> float:
        row, on = self._cloud.host_index[step.host], isinstance(step, Wake)
        end_s = start_s + on * self._costs.wake_s
        self.hosts[row] = replace(
            self.hosts[row],
            enabled=on,
            parked=not on,
            up=True,
            powered_off=False,
            changed=self.clock(end_s),
        )
        self._switches.append((start_s, row, on))
        return end_s
