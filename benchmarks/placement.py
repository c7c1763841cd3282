"""Replay servers arriving and leaving through Nova's real handlers, under stock Nova and DSM."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
from nova import objects
from nova.scheduler import weights
from nova.scheduler.weights import cpu, metrics, ram

from dsm.cli.common import print_table
from dsm.simulation import traces
from dsm.simulation.traces import Trace
from dsm_nova import options
from tests.nova.scheduler import CONF, Scheduler, host, reading, spec

HOST_CPUS, HOST_MB = 48, 384 * 1024
HOT = 0.8
DAY = 288  # Samples.
START, END = 2 * DAY, 5 * DAY  # The cloud fills from empty, and is measured once it has settled.
MEAN_LIFE = DAY // 2
FILL = 0.6  # The share of the cloud's vCPUs that is sold, on average.

# Nova's RAM and CPU multipliers and its metrics multiplier, or DSM's options.
POLICIES: dict[str, Any] = {
    "Stock Nova, packing": (-1, 0),
    "MetricsWeigher, packing": (-1, 1),
    "DSM, pack": {"policy": "pack"},
    "DSM, paper": {"mode": "paper"},
    "Stock Nova, default": (1, 0),
    "MetricsWeigher": (1, 5),
    "DSM, spread": {"policy": "spread"},
}


class Arrival(NamedTuple):
    start: int
    vcpus: int
    memory_mb: int
    use: np.ndarray  # Cores and MB for each sample of its life.


class Outcome(NamedTuple):
    hosts_in_use: float
    hot_host_hours: float
    refused: float


def arrivals(trace: Trace, sold_vcpus: float, seed: int) -> Iterator[Arrival]:
    """Poisson arrivals with exponential lives."""
    random = np.random.default_rng(seed)
    population = sold_vcpus / trace.vcpus.mean()
    cores = np.nan_to_num(trace.cpu)
    used_mb = np.where(np.isnan(trace.memory), trace.memory_mb[:, None] / 2, trace.memory)
    for start in range(END):
        for _ in range(random.poisson(population / MEAN_LIFE)):
            n = random.integers(len(cores))
            life = np.arange(start, min(start + 1 + int(random.exponential(MEAN_LIFE)), END))
            use = np.array([meter[n].take(life, mode="wrap") for meter in (cores, used_mb)])
            yield Arrival(start, int(trace.vcpus[n]), int(trace.memory_mb[n]), use)


class Stock:
    def __init__(self, multiplier: float, metrics_multiplier: float) -> None:
        for name in "ram", "cpu":
            CONF.set_override(f"{name}_weight_multiplier", multiplier, "filter_scheduler")
        CONF.set_override("weight_setting", ["cpu.percent=-1"], "metrics")
        CONF.set_override("weight_multiplier", metrics_multiplier, "metrics")
        self._handler = weights.HostWeightHandler()
        self._weighers = [ram.RAMWeigher(), cpu.CPUWeigher()]
        self._weighers += [metrics.MetricsWeigher()] if metrics_multiplier else []

    def measure(self, states: list[Any], shares: np.ndarray, _time_s: float) -> None:
        for state, share in zip(states, shares[0], strict=True):
            metric = objects.MonitorMetric(name="cpu.percent", value=round(100 * share))
            state.metrics = [metric]

    def ranked(self, states: list[Any], request: Any) -> list[Any]:
        return [w.obj for w in self._handler.get_weighed_objects(self._weighers, states, request)]


class Dsm:
    """With the sample nova.conf, in which the RAM and CPU weighers count for nothing."""

    def __init__(self, **settings: Any) -> None:
        for name, value in {"total_workers": 1, **settings}.items():
            CONF.set_override(name, value, options.GROUP)
        self._scheduler = Scheduler()
        self.ranked = self._scheduler.ranked

    def measure(self, states: list[Any], shares: np.ndarray, time_s: float) -> None:
        self._scheduler.clock.now = time_s
        pairs = zip(states, shares.T, strict=True)
        self._scheduler.measure(**{state.host: reading(*use) for state, use in pairs})


def replay(coming: list[Arrival], hosts: int, ratio: float, policy: Any) -> Outcome:
    CONF.reset()
    CONF([], default_config_files=[], default_config_dirs=[])
    scheduler = Dsm(**policy) if isinstance(policy, dict) else Stock(*policy)
    states = [host(f"compute-{n}", cpus=HOST_CPUS, total_mb=HOST_MB) for n in range(hosts)]
    for state in states:
        state.cpu_allocation_ratio = ratio
    capacity = np.array([[HOST_CPUS], [HOST_MB]])
    use, sold = np.zeros((2, 2, hosts, END))
    refused, sampled = 0, None
    for server in coming:
        if (now := server.start) != sampled:
            # A scheduler sees the sample that has just ended.
            shares = np.minimum(use[:, :, now - 1] / capacity, 1)
            scheduler.measure(states, shares, now * 300.0)
            sampled = now
        size = np.array([[server.vcpus], [server.memory_mb]])
        for state, (vcpus, memory_mb) in zip(states, sold[:, :, now].T.tolist(), strict=True):
            state.vcpus_used, state.free_ram_mb, state.num_io_ops = vcpus, HOST_MB - memory_mb, 0
        # Placement offers the hosts that have room.
        room = (sold[:, :, now] + size <= capacity * [[ratio], [1]]).all(axis=0)
        request = spec(server.vcpus, server.memory_mb)
        if ranked := scheduler.ranked([states[n] for n in np.flatnonzero(room)], request):
            ranked[0].num_instances += 1
            ranked[0].instances[request.instance_uuid] = None
            life = np.s_[:, states.index(ranked[0]), now : now + server.use.shape[1]]
            use[life] += server.use
            sold[life] += size
        else:
            refused += 1
    hot = (use[..., START:] > HOT * capacity[..., None]).any(axis=0)
    return Outcome((sold[0, :, START:] > 0).sum(axis=0).mean(), hot.sum() / 12, refused)


@click.command(help=__doc__)
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--hosts", default=30, show_default=True)
@click.option("--cpu-ratio", default=4.0, show_default=True)
@click.option("--runs", default=3, show_default=True)
def main(paths: list[Path], hosts: int, cpu_ratio: float, runs: int) -> None:
    logging.disable(logging.INFO)
    for path in paths:
        trace, sold_vcpus = traces.read(path), FILL * hosts * HOST_CPUS * cpu_ratio
        comings = [list(arrivals(trace, sold_vcpus, seed)) for seed in range(runs)]
        rows = []
        for name, policy in POLICIES.items():
            means = np.mean([replay(each, hosts, cpu_ratio, policy) for each in comings], axis=0)
            rows.append([name, *(f"{mean:.1f}" for mean in means)])
        print_table(["Policy", "Hosts in use", "Hot host-hours", "Refused"], rows, trace.title)


if __name__ == "__main__":
    main()
