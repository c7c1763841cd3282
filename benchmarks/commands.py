"""The CPU time of the operator's commands, on generated clouds.

python -m benchmarks.commands [SEED]
"""

import contextlib
import io
import itertools
import os
import subprocess
import sys
import tempfile
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
from prometheus_client import CollectorRegistry, generate_latest

from dsm import Snapshot
from dsm.cli.common import print_table
from dsm.cli.exporter import Readings
from dsm.core.model.flavor import Flavor
from dsm.core.model.records import Group, Host
from dsm.core.model.usage import Usage
from dsm.core.strategies.evacuate import EvacuateParameters
from dsm.core.waves import plan_waves
from dsm.openstack.actions import Action
from dsm.report import files, history, metrics

CLOUDS = (20, 7), (1000, 7), (5000, 1 / 12)  # Hosts, and days of history.
HOST_SIZES = (32, 192), (48, 256), (64, 384)  # Cores and GB.
SIZES = (1, 2), (2, 4), (2, 8), (4, 8), (4, 16), (8, 16), (8, 32), (16, 32), (16, 64), (32, 96)
FLAVORS = [
    Flavor(id=f"{c}-{gb}", name=f"{c}-{gb}", vcpus=c, memory_mb=1024 * gb) for c, gb in SIZES
]
SHARES = np.array([8, 14, 16, 14, 16, 10, 10, 6, 4, 2]) / 100
COMMANDS = (
    "--help",
    "pause --help",
    "capacity FILE",
    "capacity FILE --lose az0",
    "plan FILE -s evacuate -p hosts=h0,h1,h2",
    "plan FILE -s make_room -p vcpus=32 -p memory_mb=327680 -p count=2",
)
NOW, STEPS, WAVES = datetime(2026, 1, 8, tzinfo=timezone.utc), 2000, 10


def cloud(count, days, seed):
    """Three zones, racks of 20, ten servers a host, and a tenth of those in groups of three."""
    random = np.random.default_rng(seed)
    hosts = [
        Host(
            name=f"h{n}",
            cpus=cores,
            memory_mb=1024 * gb,
            cpu_ratio=4,
            zone=f"az{n % 3}",
            open_aggregates=frozenset([f"rack{n // 20}"]),
        )
        for n, (cores, gb) in enumerate(random.choice(HOST_SIZES, count).tolist())
    ]
    free, servers = np.array([host.memory_mb for host in hosts]), []
    for n, flavor in enumerate(random.choice(FLAVORS, 10 * count, p=SHARES)):
        some = random.integers(count, size=8)
        if free[row := some[free[some].argmax()]] >= flavor.memory_mb:
            free[row] -= flavor.memory_mb
            where = {"host": hosts[row].name, "zone": hosts[row].zone if n % 2 else None}
            servers.append(flavor.as_server(id=f"s{n}", flavor=flavor.id, **where))
    trios = (servers[n : n + 3] for n in range(0, len(servers), 30))
    groups = [
        Group(policy="anti-affinity", members=tuple({s.host: s.id for s in trio}.values()))
        for trio in trios
    ]
    day = np.arange(round(days * 288)) / 288
    cycle = (1 + 0.3 * np.sin(2 * np.pi * day)) * (1 + 0.01 * day)
    vcpus, memory_mb, _ = np.array([server.size for server in servers]).T[:, :, None]
    noise = random.uniform(0.7, 1.3, (len(servers), len(day)))
    cpu = vcpus * (random.beta(1.5, 6, vcpus.shape) * cycle * noise).clip(max=1)
    server_use = Usage(cpu, memory_mb * (0.5 + 0.05 * noise), cpu[:, :0])
    home = np.array([int(server.host[1:]) for server in servers])
    host_use = Usage(*(np.array([m[home == n].sum(0) for n in range(count)]) for m in server_use))
    records = {"hosts": hosts, "servers": servers, "groups": groups, "flavors": FLAVORS}
    return Snapshot(time=NOW, interval=300, host_use=host_use, server_use=server_use, **records)


def run(command, path):
    arguments = [str(path) if word == "FILE" else word for word in command.split()]
    done = subprocess.run(["dsm", *arguments], capture_output=True, text=True)
    assert not done.stderr, done.stderr


def plan_maintenance(snapshot):
    waves = plan_waves(snapshot, EvacuateParameters(hosts=tuple(snapshot.host_index)))
    list(itertools.islice(waves, WAVES))


def show_history(snapshot):
    actions = []
    for n in range(STEPS):
        server, to = snapshot.servers[n % len(snapshot.servers)], n % len(snapshot.hosts)
        step = {"server": server.id, "source": server.host, "destination": f"h{to}"}
        step |= {"resource_name": server.id, "reason": f"{server.host} is at 91% CPU, past 80%."}
        end = NOW - timedelta(seconds=STEPS - n)
        actions.append(Action(str(n), str(n // 10), "dsm_migrate", "SUCCEEDED", "", step, end, end))
    with contextlib.redirect_stdout(io.StringIO()):
        for table in history.tables(list(history.entries(actions, actions, snapshot))):
            print_table(*table)


def export(snapshot):
    readings = Readings(
        {"all": lambda: [*metrics.of_hosts(snapshot), *metrics.of_samples(snapshot)]}
    )
    (registry := CollectorRegistry()).register(readings)
    readings.refresh()
    generate_latest(registry)


def cpu_s(task, *arguments):
    """Child processes count."""
    before = sum(os.times()[:4])
    task(*arguments)
    return f"{sum(os.times()[:4]) - before:.2f}"


def measure(snapshot, path):
    return {
        "Write a snapshot": cpu_s(files.write_snapshot, path, snapshot),
        **{f"dsm {command}": cpu_s(run, command, path) for command in COMMANDS},
        f"Plan {WAVES} waves": cpu_s(plan_maintenance, snapshot),
        f"Show {STEPS:,} steps": cpu_s(show_history, snapshot),
        "Refresh and scrape": cpu_s(export, snapshot),
    }


def main(seed="0"):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cloud.json")
        columns = [measure(cloud(*size, int(seed)), path) for size in CLOUDS]
    headers = ["CPU seconds", *(f"{hosts:,} hosts, {days * 24:g} h" for hosts, days in CLOUDS)]
    print_table(headers, ([name, *(one[name] for one in columns)] for name in columns[0]))


if __name__ == "__main__":
    main(*sys.argv[1:])
