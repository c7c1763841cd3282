"""The closed loop: a policy sees only the past, and its plan meets the samples that follow."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from dsm.core import figures
from dsm.core.figures import HotThresholds
from dsm.core.load.samples import CPU
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats, Usage, unstack
from dsm.core.strategies import STRATEGIES
from dsm.simulation.executor import Costs, Executor
from dsm.simulation.policies import Policy
from dsm.simulation.scenario import Scenario


class Summary(NamedTuple):
    kwh: float
    hosts_awake: float  # On average.
    overload: float  # The share of occupied hosts' time that they were hot.
    unserved_cpu: float  # The share of CPU demand that hosts had no cores for.
    migrations: int
    refused_steps: int
    balance_degree: float  # On average.
    copied_gb: float


class Curves(NamedTuple):
    """A value for each scored sample."""

    watts: Floats
    hosts_awake: Floats
    hot_hosts: Floats
    migrations: Floats  # So far.
    balance_degree: Floats


class Run(NamedTuple):
    summary: Summary
    curves: Curves
    hours: Floats  # Of each scored sample, from the start of the scenario.
    cpu_share: Floats  # By host and scored sample. NaN while a host is parked.
    end: Snapshot


def replay(
    scenario: Scenario,
    policy: Policy,
    costs: Costs = Costs(),  # noqa: B008
    *,
    audit_s: float = 300,
    history_s: float = STRATEGIES["balance"].history_s,
    thresholds: HotThresholds = HotThresholds(),  # noqa: B008
    on_sample: Callable[[], object] = lambda: None,
) -> Run:
    world = _World(scenario, costs, history_s)
    executor = world.executor
    interval, first = scenario.cloud.interval, scenario.warm_up
    audit_every = max(1, round(audit_s / interval))
    readings, cpu_shares, occupied, unserved = [], [], 0, 0.0

    for sample in range(scenario.samples):
        if sample >= max(first, 1) and (sample - first) % audit_every == 0:
            world.audit(policy, sample - 1)
        excess_cores = world.measure(sample)
        if sample >= first:
            use, on = world.host_use[:2, :, sample], executor.powered
            now = figures.of_hosts(executor.hosts, use, on, on, thresholds)
            moved = len(executor.migrations)
            readings.append((now.watts, now.hosts_in_use, now.hot_hosts, moved, now.balance_degree))
            cpu_shares.append(np.where(on, now.cpu_share, np.nan))
            occupied += world.occupied_hosts()
            unserved += excess_cores
            on_sample()

    curves = Curves(*np.array(readings).T)
    summary = Summary(
        kwh=float(curves.watts.sum() * interval / 3.6e6),
        hosts_awake=float(curves.hosts_awake.mean()),
        overload=float(curves.hot_hosts.sum() / max(occupied, 1)),
        unserved_cpu=unserved / (float(scenario.demand.cpu[:, first:].sum()) or 1),
        migrations=len(executor.migrations),
        refused_steps=executor.refused,
        balance_degree=float(curves.balance_degree.mean()),
        copied_gb=executor.copied_mb / 1024,
    )
    hours = np.arange(first, scenario.samples) * interval / 3600
    return Run(summary, curves, hours, np.array(cpu_shares).T, world.snapshot(scenario.samples - 1))


class _World:
    """The simulated cloud and its telemetry."""

    def __init__(self, scenario: Scenario, costs: Costs, history_s: float) -> None:
        self._scenario, self._cloud, self._history_s = scenario, scenario.cloud, history_s
        self.executor = Executor(scenario.cloud, costs)
        self._cpus = np.array([host.cpus for host in self._cloud.hosts], float)
        self.host_use = np.full((len(Usage._fields), len(self._cpus), scenario.samples), np.nan)
        self._server_use = Usage(*(meter.copy() for meter in scenario.measured))

    def audit(self, policy: Policy, sample: int) -> None:
        now_s = sample * self._cloud.interval
        # As in Watcher, there is no audit while a plan is still running.
        if self.executor.busy_until_s <= now_s:
            snapshot = self.snapshot(sample)
            # The plan starts just after the sample, which shows the old placement.
            self.executor.start(snapshot, policy(snapshot), now_s + self._cloud.interval / 1000)

    def measure(self, sample: int) -> float:
        """Take a sample of everything, and give the cores that were asked for and not had."""
        executor, now_s = self.executor, sample * self._cloud.interval
        copying_cores = executor.advance(now_s - self._cloud.interval, now_s)
        asked = np.array([meter[:, sample] for meter in self._scenario.demand])
        given = np.minimum(asked, executor.caps)
        for meter, caps in zip(self._server_use, executor.caps, strict=True):
            if meter.size:
                meter[:, sample] = np.minimum(meter[:, sample], caps)
        use = self._scenario.overhead + [
            self._cloud.sum_by_host(amounts, executor.placement) for amounts in given
        ]
        wanted = use[CPU] + copying_cores
        use[CPU] = np.minimum(wanted, self._cpus)
        self.host_use[:, :, sample] = use * executor.powered
        return float((wanted - use[CPU]).sum() + (asked - given)[CPU].sum())

    def occupied_hosts(self) -> int:
        return int(np.count_nonzero(np.bincount(self.executor.placement + 1)[1:]))

    def snapshot(self, sample: int) -> Snapshot:
        executor, interval = self.executor, self._cloud.interval
        past = slice(max(0, sample + 1 - math.ceil(self._history_s / interval)), sample + 1)
        server_use = Usage(*(self._of_servers(meter[:, past]) for meter in self._server_use))
        host_use = Usage(*self.host_use[:, :, past])
        if not server_use.network.size:
            host_use = host_use._replace(network=host_use.network[:, :0])
        since = executor.clock(sample * interval - self._history_s)
        rates = unstack(self._scenario.rates[:, past])
        return dataclasses.replace(
            self._cloud,
            time=executor.clock(sample * interval),
            hosts=tuple(executor.hosts),
            servers=tuple(executor.servers.values()),
            groups=tuple(executor.groups),
            host_use=host_use,
            server_use=server_use,
            migrations=[move for move in executor.migrations if move.time >= since],
            services=[
                replace(one, rate=rate, stops=tuple(stop for stop in one.stops if stop >= since))
                for one, rate in zip(executor.services.values(), rates, strict=True)
            ],
        )

    def _of_servers(self, series: Floats) -> Floats:
        """A row for each server that there is now. Nothing is recorded of a new member."""
        index, servers = self._cloud.server_index, self.executor.servers
        if not self._cloud.services or servers.keys() == index.keys():
            return series
        blank = np.full(series.shape[1], np.nan)
        return np.vstack([series, blank])[[index.get(server, -1) for server in servers]]
