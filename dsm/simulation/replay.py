"""The closed loop: a policy sees only the past, and its plan meets the samples that follow."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dsm.core.figures import Gauge
from dsm.core.migration.load import HISTORY_S
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats, Usage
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
    cpu_share: Floats  # By host and scored sample. NaN while a host is off.
    end: Snapshot


def replay(
    scenario: Scenario,
    policy: Policy,
    costs: Costs = Costs(),  # noqa: B008
    *,
    audit_s: float = 300,
    gauge: Gauge | None = None,
    on_sample: Callable[[], object] = lambda: None,
) -> Run:
    world = _World(scenario, costs)
    interval, first = scenario.cloud.interval, scenario.warm_up
    audit_every = max(1, round(audit_s / interval))
    gauge = gauge or Gauge(scenario.cloud.hosts)
    readings, cpu_shares, occupied, unserved = [], [], 0, 0.0

    for sample in range(scenario.samples):
        if sample >= max(first, 1) and (sample - first) % audit_every == 0:
            world.audit(policy, sample - 1)
        excess_cores = world.measure(sample)
        if sample >= first:
            cpu, memory, _ = world.host_use[:, :, sample]
            figures = gauge.read(cpu, memory, world.executor.powered)
            moved = world.executor.finished_migrations
            readings.append(
                (
                    figures.watts,
                    figures.hosts_in_use,
                    figures.hot_hosts,
                    moved,
                    figures.balance_degree,
                )
            )
            cpu_shares.append(np.where(figures.awake, figures.cpu_share, np.nan))
            occupied += world.occupied_hosts()
            unserved += excess_cores
        on_sample()

    curves = Curves(*np.array(readings).T)
    summary = Summary(
        kwh=float(curves.watts.sum() * interval / 3.6e6),
        hosts_awake=float(curves.hosts_awake.mean()),
        overload=float(curves.hot_hosts.sum() / max(occupied, 1)),
        unserved_cpu=unserved / (float(scenario.demand.cpu[:, first:].sum()) or 1),
        migrations=world.executor.finished_migrations,
        refused_steps=world.executor.refused,
        balance_degree=float(curves.balance_degree.mean()),
    )
    hours = np.arange(first, scenario.samples) * interval / 3600
    return Run(summary, curves, hours, np.array(cpu_shares).T, world.snapshot(scenario.samples - 1))


class _World:
    """The simulated cloud and its telemetry."""

    def __init__(self, scenario: Scenario, costs: Costs) -> None:
        self._scenario, self._cloud = scenario, scenario.cloud
        self.executor = Executor(scenario.cloud, costs)
        self._cpus = np.array([host.cpus for host in self._cloud.hosts], float)
        self.host_use = np.full((len(Usage._fields), len(self._cpus), scenario.samples), np.nan)

    def audit(self, policy: Policy, sample: int) -> None:
        now_s = sample * self._cloud.interval
        # As in Watcher, there is no audit while a plan is still running.
        if self.executor.busy_until_s <= now_s:
            # The plan starts just after the sample, which shows the old placement.
            start_s = now_s + self._cloud.interval / 1000
            memory_used_mb = self._scenario.demand.memory[:, sample]
            self.executor.start(policy(self.snapshot(sample)), start_s, memory_used_mb)

    def measure(self, sample: int) -> float:
        """Take a sample of every host, and give the cores asked for that they did not have."""
        executor, now_s = self.executor, sample * self._cloud.interval
        copying_cores = executor.advance(now_s - self._cloud.interval, now_s)
        use = self._scenario.overhead + [
            self._cloud.sum_by_host(meter[:, sample], executor.placement)
            for meter in self._scenario.demand
        ]
        wanted = use[0] + copying_cores
        use[0] = np.minimum(wanted, self._cpus)
        self.host_use[:, :, sample] = use * executor.powered
        return float((wanted - use[0]).sum())

    def occupied_hosts(self) -> int:
        return int(np.count_nonzero(np.bincount(self.executor.placement + 1)[1:]))

    def snapshot(self, sample: int) -> Snapshot:
        count = math.ceil(HISTORY_S / self._cloud.interval)
        past = slice(max(0, sample + 1 - count), sample + 1)
        server_use = Usage(*(meter[:, past] for meter in self._scenario.measured))
        host_use = Usage(*self.host_use[:, :, past])
        if not server_use.network.size:
            host_use = host_use._replace(network=host_use.network[:, :0])
        now_s = sample * self._cloud.interval
        since = self.executor.clock(now_s - HISTORY_S)
        return dataclasses.replace(
            self._cloud,
            time=self.executor.clock(now_s),
            hosts=tuple(self.executor.hosts),
            servers=tuple(self.executor.servers),
            host_use=host_use,
            server_use=server_use,
            migrations=[move for move in self.executor.migrations if move.time >= since],
        )
