"""The migration engine: CloudSim's power benchmark, and the time and memory of one audit."""

import json
import statistics
import time
import tracemalloc
from pathlib import Path

import click
import numpy as np

import dsm
from dsm.cli.common import print_table
from dsm.core import figures
from dsm.core.model.records import Host, Server
from dsm.core.model.usage import Usage
from dsm.simulation import executor, policies, replay, scenario, traces
from dsm.simulation.traces.trace import START

# Beloglazov and Buyya (2012): HP ML110 G4 and G5, and four sizes of server. 1,000 MIPS is a core.
G4 = 3.72, (86, 89.4, 92.6, 96, 99.5, 102, 106, 108, 112, 114, 117)
G5 = 5.32, (93.7, 97, 101, 105, 110, 116, 121, 125, 129, 133, 135)
HOST_MB = 4096
SERVER_SIZES = np.array([(2.5, 870), (2, 1740), (1, 1740), (0.5, 613)])
# CloudSim 3.0.3's LR-MMT 1.2 by day: kWh, migrations, and the share of host time at 100% CPU.
LR_MMT = {
    "20110303": (163.48, 27859, 0.0586),
    "20110309": (142.09, 24959, 0.0655),
    "20110325": (152.58, 26513, 0.0606),
    "20110409": (179.89, 31556, 0.0586),
    "20110412": (151.61, 26248, 0.0627),
}


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.argument("archive", type=click.Path(exists=True, path_type=Path))
def planetlab(archive):
    """Replay five days on 800 hosts, with the parameters of planetlab.json."""
    parameters = json.loads(Path(__file__).with_name("planetlab.json").read_text())
    policy = policies.dsm_policy("consolidate", **parameters)
    rows, shares = [], []
    for day, theirs in LR_MMT.items():
        trace = traces.read(archive, day)
        run = replay.replay(cloudsim(trace), policy, executor.NO_COSTS)
        saturated = (run.cpu_share >= 1).sum() / (run.cpu_share > 0).sum()
        ours = run.summary.kwh, run.summary.migrations, saturated
        shares.append(np.divide(ours, theirs))
        rows.append([day, *(f"{a:.4g} / {b:.5g}" for a, b in zip(ours, theirs, strict=True))])
    medians = [f"{statistics.median(column):.3f}" for column in zip(*shares, strict=True)]
    print_table(["DSM / LR-MMT", "kWh", "Migrations", "Saturated"], [*rows, ["Median", *medians]])


def cloudsim(trace):
    """Servers start packed by size on the larger hosts. After that only CPU use limits packing."""
    count = len(trace.names)
    sizes = SERVER_SIZES[np.arange(count) // -(-count // len(SERVER_SIZES))]
    models = [G5] * 400 + [G4] * 400
    free = np.array([(cpus, HOST_MB) for cpus, _ in models], float)
    servers = []
    for name, size in zip(trace.names, sizes, strict=True):
        host = (free >= size).all(axis=1).argmax()
        free[host] -= size
        servers.append(Server(id=name, host=f"h{host}", vcpus=size[0], memory_mb=size[1]))
    hosts = [
        Host(name=f"h{n}", cpus=cpus, memory_mb=2**22, cpu_ratio=1000, watts=watts, **state)
        for n, (cpus, watts) in enumerate(models)
        for state in [{} if free[n, 1] < HOST_MB else {"enabled": False, "parked": True}]
    ]
    cores = trace.cpu / trace.vcpus[:, None] * sizes[:, :1]
    use = Usage.unmeasured(count)._replace(cpu=cores, memory=np.ones_like(cores) * sizes[:, 1:])
    snapshot = dsm.Snapshot(
        time=START,
        interval=trace.interval,
        hosts=hosts,
        servers=servers,
        host_use=Usage.unmeasured(len(hosts)),
        server_use=use,
    )
    return scenario.from_snapshot(snapshot, trace.title)._replace(warm_up=0)


@main.command()
@click.argument("host_counts", nargs=-1, type=int)
@click.option("--samples", default=144, help="The length of each series.")
def speed(host_counts, samples):
    """Time one audit, from plain data to plain data, with no limit on migrations."""
    rows = []
    for count in host_counts:
        data = uneven_cloud(count, samples)
        for strategy in ("balance", "consolidate"):
            started = time.process_time()
            steps, after = audit(data, strategy)
            seconds = time.process_time() - started
            tracemalloc.start()
            audit(data, strategy)
            peak_mib = tracemalloc.get_traced_memory()[1] >> 20
            tracemalloc.stop()
            rows.append(
                [
                    count,
                    strategy,
                    f"{seconds:.2f}",
                    peak_mib,
                    steps,
                    after.hot_hosts,
                    after.hosts_in_use,
                ]
            )
    print_table(["Hosts", "Strategy", "CPU s", "Peak MiB", "Steps", "Hot left", "Awake"], rows)


def audit(data, strategy):
    snapshot = dsm.Snapshot.from_dict(data)
    plan = dsm.plan(snapshot, strategy, max_migrations=10**6)
    return len(plan.to_dict()["steps"]), figures.before_and_after(
        snapshot, plan, figures.HotThresholds()
    ).after


def uneven_cloud(host_count, samples):
    """Ten servers a host, and hosts anywhere between idle and full."""
    random = np.random.default_rng(0)
    hosts, servers = [], []
    for number in range(host_count):
        shares = random.dirichlet([8] * 10) * random.beta(1.2, 1.8)
        cpu = 64 * shares[:, None] * random.normal(1, 0.03, (10, samples))
        memory = np.full_like(cpu, 6000)
        hosts.append(
            {"name": f"h{number}", "zone": f"az{number % 3}", "cpus": 64, "cpu_ratio": 6}
            | {"memory_mb": 393216, "cpu": cpu.sum(0).tolist(), "memory": memory.sum(0).tolist()}
        )
        servers += [
            {"id": f"s{number}-{n}", "host": f"h{number}", "vcpus": 12, "memory_mb": 12288}
            | {"cpu": cpu[n].tolist(), "memory": memory[n].tolist()}
            for n in range(10)
        ]
    moment = START.isoformat()
    return {"version": 1, "time": moment, "interval": 300, "hosts": hosts, "servers": servers}


if __name__ == "__main__":
    main()
