"""The simulated world as the series of node-exporter and Ceilometer."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dsm_sandbox.world import World

MB = 2**20
#: A real guest is never wholly idle, and a counter that stands still looks like a dead poller.
LEAST_CORES = 1e-4
CEILOMETER = "ceilometer"


class Series(NamedTuple):
    target: str  # A host's name, or CEILOMETER.
    name: str
    labels: dict[str, str]
    values: np.ndarray

    def selector(self, **more_labels: str) -> str:
        pairs = (f'{name}="{text}"' for name, text in {**self.labels, **more_labels}.items())
        return f"{self.name}{{{','.join(pairs)}}}"


def target_labels(target: str) -> dict[str, str]:
    """What Prometheus adds to a target's series."""
    if target == CEILOMETER:
        return {"job": CEILOMETER, "instance": CEILOMETER}
    return {"job": "node", "instance": f"{target}:9100", "fqdn": target}


class Meters:
    """Gauges, and counters that have been running since `start`."""

    def __init__(self, world: World, start: float) -> None:
        self._world = world
        self._time = start
        self._totals: dict[str, float] = defaultdict(float)

    def advance(self, times: np.ndarray) -> list[Series]:
        """Return every series at these times, which follow those of the last call."""
        elapsed_s = np.diff(times, prepend=self._time)
        self._time = times[-1]

        def count(owner: str, rates: np.ndarray) -> np.ndarray:
            totals = self._totals[owner] + np.nancumsum(rates * elapsed_s)
            self._totals[owner] = totals[-1]
            return np.where(np.isnan(rates), np.nan, totals)

        usage, found = self._world.usage(times), []
        for host in self._world.hosts():
            cores, used_mb = usage.hosts.get(host.name, np.full((2, len(times)), np.nan))
            idle_s = count(host.name, 1 - cores / host.cpus)
            total = np.where(np.isnan(used_mb), np.nan, host.memory_mb * MB)
            found += [
                Series(host.name, "node_cpu_seconds_total", {"cpu": "0", "mode": "idle"}, idle_s),
                Series(host.name, "node_memory_MemTotal_bytes", {}, total),
                Series(host.name, "node_memory_MemAvailable_bytes", {}, total - used_mb * MB),
            ]
        for server, (cores, used_mb) in usage.servers.items():
            held_mb = usage.resident[server]
            busy_ns = count(server, np.maximum(cores, LEAST_CORES) * 1e9)
            found += [
                Series(CEILOMETER, "ceilometer_cpu", {"resource": server}, busy_ns),
                Series(CEILOMETER, "ceilometer_memory_usage", {"resource": server}, used_mb),
                Series(CEILOMETER, "ceilometer_memory_resident", {"resource": server}, held_mb),
            ]
        return found


def history(world: World, times: np.ndarray) -> Iterator[str]:
    """Yield the lines that `Prometheus.backfill` takes."""
    for series in Meters(world, times[0]).advance(times):
        selector = series.selector(**target_labels(series.target))
        taken = ~np.isnan(series.values)
        for value, moment in zip(series.values[taken].tolist(), times[taken].tolist(), strict=True):
            yield f"{selector} {value} {moment:.3f}"
