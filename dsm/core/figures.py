"""The figures that a cloud is judged by, now or once a plan has run."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from dsm.core.load.samples import MEMORY
from dsm.core.model.plan import Plan
from dsm.core.model.records import Host
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats, Mask
from dsm.core.parameters import Parameters
from dsm.core.state import CloudState
from dsm.core.strategies.migration.parameters import MEMORY_LIMIT, BalanceParameters


class HotThresholds(NamedTuple):
    """The shares past which a host is hot."""

    cpu: float = 0.8
    memory: float = MEMORY_LIMIT

    @classmethod
    def of(cls, parameters: Parameters) -> "HotThresholds":
        """A strategy's own, if it has any."""
        if isinstance(parameters, BalanceParameters):
            return cls(parameters.upper_threshold, parameters.memory_limit)
        return cls()


class Figures(NamedTuple):
    cpu_share: Floats  # Of each host; NaN if it has no fresh sample.
    memory_share: Floats
    awake: Mask  # Up, and not parked.
    powered: Mask  # A parked host is, unless DSM cuts its power.
    hot_hosts: int
    balance_degree: float  # Standard deviation of the awake hosts' workloads.
    hosts_in_use: int
    watts: float


class BeforeAndAfter(NamedTuple):
    before: Figures
    after: Figures


def host_sizes(hosts: Sequence[Host]) -> Floats:
    """A row of cores and one of MB."""
    return np.array([[host.cpus for host in hosts], [host.memory_mb for host in hosts]], float)


def of_hosts(
    hosts: Sequence[Host], use: Floats, awake: Mask, powered: Mask, thresholds: HotThresholds
) -> Figures:
    """`use` has the hosts' busy cores and MB. An unmeasured host draws its idle power."""
    cpu_share, memory_share = use / host_sizes(hosts)
    workload = (cpu_share + memory_share)[awake] / 2
    workload = workload[~np.isnan(workload)]
    hot = (cpu_share > thresholds.cpu) | (memory_share > thresholds.memory)
    return Figures(
        cpu_share,
        memory_share,
        awake,
        powered,
        hot_hosts=int(hot[awake].sum()),
        balance_degree=float(workload.std()) if len(workload) else 0.0,
        hosts_in_use=int(awake.sum()),
        watts=_watts(hosts, np.nan_to_num(cpu_share), powered),
    )


def before_and_after(snapshot: Snapshot, plan: Plan, thresholds: HotThresholds) -> BeforeAndAfter:
    """The figures by the newest samples, before and after the plan's moves, parks and wakes."""
    hosts, cloud = snapshot.hosts, CloudState(snapshot)
    awake = np.array([host.up and not host.parked for host in hosts], bool)
    powered = awake | np.array([host.up and not host.powered_off for host in hosts], bool)
    before = of_hosts(hosts, cloud.use(), awake, powered, thresholds)

    was_parked = cloud.wakeable.copy()
    for step in plan.steps:
        cloud.apply(replace(step))
    woken, parked = was_parked & ~cloud.wakeable, cloud.wakeable & ~was_parked
    switched_off = parked & np.array([host.powers_off for host in hosts], bool)
    # A host that was off has no samples, and will have only what arrives.
    used = np.nan_to_num(cloud.samples.servers_now[: MEMORY + 1])
    arrived = [snapshot.sum_by_host(amounts, cloud.placement) for amounts in used]
    use = np.where(woken, np.fmax(cloud.use(), arrived), cloud.use())
    after = of_hosts(
        hosts, use, (awake | woken) & ~parked, (powered | woken) & ~switched_off, thresholds
    )
    return BeforeAndAfter(before, after)


def _watts(hosts: Sequence[Host], cpu_share: Floats, powered: Mask) -> float:
    by_curve = collections.defaultdict(list)
    for row in np.flatnonzero(powered).tolist():
        by_curve[tuple(hosts[row].watts)].append(row)
    return sum(
        float(np.interp(cpu_share[rows], np.linspace(0, 1, len(curve)), curve).sum())
        for curve, rows in by_curve.items()
    )
