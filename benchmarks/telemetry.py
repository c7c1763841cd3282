"""Time each telemetry driver against its real server, at one size and at ten times that.

python -m benchmarks.telemetry prometheus --servers 1000 10000 --hours 168
"""

import argparse
import multiprocessing
import re
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timezone
from pathlib import Path
from unittest import mock

import numpy as np

from dsm.telemetry.base import Window
from dsm_sandbox import config
from tests.integration.telemetry import services
from tests.integration.telemetry.scene import MB, lines
from tests.integration.telemetry.test_gnocchi import Archive
from tests.unit.telemetry.base import hosts, servers, source

SERVERS_A_HOST = 10
AHEAD_S = 1800  # Hosts' series run on, so that the scheduler's readings find them.


def server_id(number):
    return str(uuid.UUID(int=number, version=4))


def server_polls(number, polls, cores=1.0):
    """Cumulative nanoseconds of CPU, and MB in use."""
    random = np.random.default_rng(number)
    busy = cores * random.uniform(0.9, 1.1, polls)
    return np.cumsum(busy * 300e9).round(), random.integers(1000, 2000, polls)


def server_lines(number, times, cores=1.0):
    labels = {"resource": server_id(number)}
    cpu, memory = server_polls(number, len(times), cores)
    yield from lines("ceilometer_cpu", labels, times, cpu)
    yield from lines("ceilometer_memory_usage", labels, times, memory)
    yield from lines("ceilometer_memory_resident", labels, times[-48:], 2000)


def host_lines(name, times, share, cpus, memory_mb, used_mb):
    """`cpus` gives the CPUs' labels, and `share` how busy each is."""
    host = {"fqdn": name, "instance": f"{name}:9100", "job": "node"}
    for cpu in cpus:
        for mode, rate in (("idle", 0.99 - share), ("iowait", 0.01)):
            labels = host | {"cpu": str(cpu), "mode": mode}
            seconds = (1e8 + rate * (times - times[0])).round(2)
            yield from lines("node_cpu_seconds_total", labels, times, seconds)
    yield from lines("node_uname_info", host | {"nodename": name}, times, 1)
    yield from lines("node_memory_MemTotal_bytes", host, times, memory_mb * MB)
    yield from lines("node_memory_MemAvailable_bytes", host, times, (memory_mb - used_mb) * MB)


def in_prometheus(count, window, host_window):
    end = window.end.timestamp()
    polls = end - 300 * np.arange(window.samples + 1)[::-1]
    scrapes = np.arange(end - 300 * host_window.samples, end + AHEAD_S, 60)

    def everything():
        for number in range(count):
            yield from server_lines(number, polls)
        for number in range(count // SERVERS_A_HOST):
            yield from host_lines(f"compute-{number}", scrapes, 0.5, range(8), 16384, 8192)

    return services.prometheus(everything())


def in_gnocchi(archive, numbers, window, host_window):
    end = window.end.timestamp()
    for number in numbers:
        cpu, memory = server_polls(number, window.samples + 1)
        meters = {"cpu": cpu.tolist(), "memory.usage": memory.tolist()}
        archive.add("instance", server_id(number), end, meters)
        if number % SERVERS_A_HOST == 0:
            percents = [50] * (host_window.samples + AHEAD_S // 300)
            archive.add_host(f"compute-{number // SERVERS_A_HOST}", end + AHEAD_S, percents)


def measure(options, count, window, host_window):
    """Runs in a process of its own, so that the peak memory is the driver's."""
    driver = source(timeout=900, **options)
    some_hosts = hosts(*(f"compute-{number}" for number in range(count // SERVERS_A_HOST)))
    some_servers = servers(*map(server_id, range(count)))
    for name, read in {
        "readings": lambda: np.array([r.cpu_share for r in driver.readings().values()]),
        "host_use": lambda: driver.host_use(some_hosts, host_window).cpu,
        "server_use": lambda: driver.server_use(some_servers, window).cpu,
    }.items():
        with mock.patch.object(driver.connection, "call", wraps=driver.connection.call) as call:
            wall, cpu = time.perf_counter(), time.process_time()
            samples = read()
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        peak_mb = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) >> 10
        print(
            f"| {options['driver']} | {count:,} | {name} | {np.isfinite(samples).sum():,} | "
            f"{call.call_count} | {wall:.2f} | {cpu:.2f} | {peak_mb} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("driver", choices=["prometheus", "aetos", "gnocchi"])
    parser.add_argument("--servers", type=int, nargs="+", default=[1000, 10000])
    parser.add_argument("--hours", type=int, default=24, help="of servers; hosts have 2")
    arguments = parser.parse_args()
    print("| Driver | Servers | Call | CPU samples | Queries | Seconds | DSM's CPU s | Peak MiB |")
    window = Window(datetime.now(timezone.utc), 300, arguments.hours * 12)
    archive, stored = Archive() if arguments.driver == "gnocchi" else None, 0
    for count in sorted(arguments.servers):
        host_window = window._replace(samples=24)
        options = {"driver": arguments.driver}
        if archive:
            in_gnocchi(archive, range(stored, count), window, host_window)
            options["url"], stored = archive.url, count
        elif arguments.driver == "aetos":
            options["url"] = services.aetos(in_prometheus(count, window, host_window).port)
        else:
            options["url"] = in_prometheus(count, window, host_window).url
        if arguments.driver != "prometheus":
            options |= config.account(services.keystone().state, "watcher")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(measure, options, count, window, host_window).result()


if __name__ == "__main__":
    main()
