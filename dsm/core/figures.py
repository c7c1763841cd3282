"""The figures that a cloud is judged by, now or once a plan has run."""

import collections
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dsm.core.migration import history
from dsm.core.model.plan import Migrate, Park, Plan, Wake
from dsm.core.model.records import Host
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats, Mask, latest


class Figures(NamedTuple):
    cpu_share: Floats  # Of each host; NaN if it has no fresh sample.
    memory_share: Floats
    awake: Mask
    hot_hosts: int
    balance_degree: float  # Standard deviation of the awake hosts' workloads.
    hosts_in_use: int
    watts: float


class Outlook(NamedTuple):
    before: Figures
    after: Figures


class Gauge:
    """Reads the figures of one set of hosts, as often as needed."""

    def __init__(
        self,
        hosts: Sequence[Host],
        upper_threshold: float = 0.8,
        memory_threshold: float | None = None,
    ) -> None:
        self._cpu_threshold = upper_threshold
        self._memory_threshold = memory_threshold or upper_threshold
        self._cpus = np.array([host.cpus for host in hosts], float)
        self._memory_mb = np.array([host.memory_mb for host in hosts], float)
        curves = collections.defaultdict(list)
        for index, host in enumerate(hosts):
            curves[tuple(host.watts)].append(index)
        self._curves = {curve: np.array(indexes) for curve, indexes in curves.items()}

    def read(self, cpu: Floats, memory: Floats, awake: Mask) -> Figures:
        """Take each host's busy cores and MB in use. An unmeasured host draws its idle power."""
        cpu_share, memory_share = cpu / self._cpus, memory / self._memory_mb
        workload = (cpu_share + memory_share)[awake] / 2
        workload = workload[~np.isnan(workload)]
        hot = (cpu_share > self._cpu_threshold) | (memory_share > self._memory_threshold)
        busy = np.nan_to_num(cpu_share)
        watts = sum(
            np.interp(busy[hosts], np.linspace(0, 1, len(curve)), curve)[awake[hosts]].sum()
            for curve, hosts in self._curves.items()
        )
        return Figures(
            cpu_share,
            memory_share,
            awake,
            hot_hosts=int(hot[awake].sum()),
            balance_degree=float(workload.std()) if len(workload) else 0.0,
            hosts_in_use=int(awake.sum()),
            watts=float(watts),
        )


def outlook(snapshot: Snapshot, plan: Plan, **parameters: Any) -> Outlook:
    """The figures by the newest samples, before and after the plan's moves, parks and wakes."""
    thresholds = {name: parameters.get(name) for name in ("upper_threshold", "memory_threshold")}
    gauge = Gauge(snapshot.hosts, **{name: float(t) for name, t in thresholds.items() if t})
    index = snapshot.host_index
    recent = history.replayed(snapshot, history.MAX_AGE + 1)
    use = np.array([latest(recent.cpu)[0], latest(recent.memory)[0]])
    awake = np.array([host.up and not host.parked for host in snapshot.hosts], bool)
    before = gauge.read(use[0], use[1], awake.copy())

    for step in plan.steps:
        if isinstance(step, Wake | Park):
            awake[index[step.host]] = isinstance(step, Wake)
            use[:, index[step.host]] = np.nan_to_num(use[:, index[step.host]])
    moves = plan.of(Migrate)
    servers = [snapshot.server_index[move.server] for move in moves]
    for totals, meter in zip(use, snapshot.server_use, strict=False):
        used = np.nan_to_num(latest(meter[servers])[0])
        np.subtract.at(totals, [index[move.source] for move in moves], used)
        np.add.at(totals, [index[move.destination] for move in moves], used)
    return Outlook(before, gauge.read(use[0].clip(0), use[1].clip(0), awake))
