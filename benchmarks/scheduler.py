"""Time DSM's filters and weighers beside MetricsFilter and MetricsWeigher, in Nova's handlers."""

import itertools
import logging
import statistics
import time
from collections.abc import Callable
from datetime import datetime, timezone
from typing import Any

import click
import numpy as np
import psutil
from nova import objects
from nova.scheduler import filters, weights
from nova.scheduler.filters.metrics_filter import MetricsFilter
from nova.scheduler.weights.metrics import MetricsWeigher

from dsm.cli.common import print_table
from dsm_nova import options
from tests.nova.scheduler import CONF, Scheduler, aggregate, host, reading, spec

# What Nova's CPU monitor reports.
METRICS = [
    "cpu.frequency",
    *(f"cpu.{mode}.time" for mode in ("user", "kernel", "idle", "iowait")),
    *(f"cpu.{mode}percent" for mode in ("user.", "kernel.", "idle.", "iowait.", "")),
]
PASSES_PER_SAMPLE = 10


class Cloud:
    """Hosts in three zones and in racks of 40, with a policy of its own in one zone."""

    def __init__(self, count: int) -> None:
        self.scheduler = Scheduler()
        zones = [aggregate("a"), aggregate("b"), aggregate("c", policy="spread")]
        racks = [aggregate() for _ in range(count // 40 + 1)]
        now, random = datetime.now(timezone.utc), np.random.default_rng(0)
        values = [objects.MonitorMetric(name=n, value=30, timestamp=now) for n in METRICS]
        self.hosts = [
            host(f"compute-{n}", 32, 65536, 64, 262144, aggregates=[zones[n % 3], racks[n // 40]])
            for n in range(count)
        ]
        for state in self.hosts:
            state.metrics = objects.MonitorMetricList(objects=values)
        # One host in twenty is hot.
        cpu = np.where(random.random(count) < 0.05, 0.9, random.uniform(0, 0.6, count))
        self._readings = {h.host: reading(c, 0.3) for h, c in zip(self.hosts, cpu, strict=True)}
        self._passes = itertools.count()

    def request(self, rank: Callable[[list[Any], Any], list[Any]]) -> float:
        """The CPU seconds that one pass takes."""
        if next(self._passes) % PASSES_PER_SAMPLE == 0:
            self.scheduler.measure(**self._readings)
        self.scheduler.clock.now += 1
        request, start = spec(), time.process_time()
        best = rank(self.hosts, request)[0]
        elapsed = time.process_time() - start
        best.num_instances += 1
        best.instances = {request.instance_uuid: None}
        return elapsed


def compare(count: int) -> list[str]:
    cloud = Cloud(count)
    filter_handler, weight_handler = filters.HostFilterHandler(), weights.HostWeightHandler()
    stock_filters, stock_weighers = [MetricsFilter()], [MetricsWeigher()]

    def stock(hosts: list[Any], request: Any) -> list[Any]:
        passing = filter_handler.get_filtered_objects(stock_filters, hosts, request)
        return [w.obj for w in weight_handler.get_weighed_objects(stock_weighers, passing, request)]

    runs = [
        (cloud.request(stock), cloud.request(cloud.scheduler.ranked))
        for _ in range(max(15, 30_000 // count))
    ]
    stock_s, dsm_s = map(statistics.median, zip(*runs, strict=True))
    costs = (f"{seconds / count * 1e6:.1f}" for seconds in (stock_s, dsm_s))
    return [f"{count:,}", *costs, f"{dsm_s / stock_s:.2f}"]


def endure(passes: int) -> None:
    cloud, rows = Cloud(20), []
    for done in range(1, passes + 1):
        cloud.request(cloud.scheduler.ranked)
        if done % max(passes // 10, 1) == 0:
            rows.append([f"{done:,}", f"{psutil.Process().memory_info().rss / 2**20:.1f}"])
    print_table(["Passes", "Resident MB"], rows)


@click.command(help=__doc__)
@click.option("--passes", type=int, help="Instead, watch memory over this many passes.")
def main(passes: int | None) -> None:
    logging.disable(logging.INFO)
    CONF([], default_config_files=[], default_config_dirs=[])
    CONF.set_override("weight_setting", ["cpu.percent=-1"], "metrics")
    CONF.set_override("total_workers", 4, options.GROUP)
    if passes:
        endure(passes)
    else:
        headers = ["Hosts", "Metrics, µs a host", "DSM, µs a host", "Ratio"]
        print_table(headers, map(compare, (100, 1_000, 10_000)))


if __name__ == "__main__":
    main()
