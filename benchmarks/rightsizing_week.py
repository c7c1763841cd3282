"""Fetch a week of history from a real Prometheus and judge it, for each number of servers.

python -m benchmarks.rightsizing_week 1000 10000
"""

import multiprocessing
import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timezone
from pathlib import Path

import dsm
from benchmarks.telemetry import SERVERS_A_HOST, in_prometheus, server_id
from dsm.core.model.flavor import Flavor
from dsm.core.model.records import Host, Server
from dsm.core.model.usage import Usage
from dsm.telemetry.base import Window
from dsm_sandbox.processes import LOOPBACK
from tests.unit.telemetry.base import source

FLAVORS = [
    Flavor(id=f"{vcpus}x{gb}", name=f"{vcpus}x{gb}", vcpus=vcpus, memory_mb=gb * 1024)
    for vcpus in (1, 2, 4, 8, 16, 32)
    for gb in (1, 2, 4, 8, 16, 32, 64, 128)
]


def measure(url, count, window):
    """Runs in a process of its own, so that the peak memory is this work's."""
    hosts = [Host(name=f"h{n}", cpus=64, memory_mb=262144) for n in range(count // SERVERS_A_HOST)]
    size = {"vcpus": 8, "memory_mb": 16384, "flavor": "8x16"}
    servers = [Server(id=server_id(n), host=f"h{n % len(hosts)}", **size) for n in range(count)]
    started, started_cpu = time.perf_counter(), time.process_time()
    snapshot = dsm.Snapshot(
        time=window.end,
        interval=window.interval,
        hosts=hosts,
        servers=servers,
        host_use=Usage.unmeasured(len(hosts)),
        server_use=source(url=url, timeout=900).server_use(servers, window),
        flavors=FLAVORS,
    )
    fetched_cpu = time.process_time()
    plan = dsm.plan(snapshot, "rightsize")
    judging_cpu, wall = time.process_time() - fetched_cpu, time.perf_counter() - started
    peak_mb = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) >> 10
    print(
        f"| {count:,} | {len(plan.steps):,} | {fetched_cpu - started_cpu:.1f} | "
        f"{judging_cpu:.2f} | {wall:.0f} | {peak_mb} |",
        flush=True,
    )


def main(counts):
    print("| Servers | Resizes | Fetch, CPU s | Judge, CPU s | Wall s | Peak MiB |")
    window = Window(datetime.now(timezone.utc), 300, 2016)
    for count in counts:
        url = f"http://{LOOPBACK}:{in_prometheus(count, window, window._replace(samples=1))}"
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(measure, url, count, window).result()


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or [1000, 10000])
