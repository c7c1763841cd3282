"""Measure `scale`: the RU-2S paper's experiment, a replay beside Kubernetes' rule, and speed."""

import collections
import dataclasses
import math
import time
from collections.abc import Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

import dsm
from dsm.core.model.plan import Plan, Start, Stop
from dsm.core.model.records import Host, Server
from dsm.core.model.service import Service
from dsm.core.model.usage import Usage
from dsm.core.reasons import Rule
from dsm.core.strategies.scale.parameters import ScaleParameters
from dsm.core.strategies.scale.prediction import Prediction, predict
from dsm.simulation import scenario
from dsm.simulation.policies import Policy
from dsm.simulation.replay import replay

WHY = Rule.STATED(text="")

PAPER_HOST = {"cpus": 4, "memory_mb": 2048, "cpu_ratio": 4, "memory_ratio": 4}
PAPER_MEMBER = {"service_rate": 5, "deadline": 0.5, "memory_mb": 512, "min": 1}
HOST = {"cpus": 64, "memory_mb": 262144, "cpu_ratio": 4}
MEMBER = {"service_rate": 20, "deadline": 0.25, "memory_mb": 2048, "min": 2}
MEMBER_RATE = 16  # μ - 1/D, the most that one member takes within the deadline.
BOOT_MINUTES, HISTORY_MINUTES, DAY = 2, 120, 1440


def cloud(hosts: Sequence[Host], servers: Sequence[Server], *services: Service) -> dsm.Snapshot:
    return dsm.Snapshot(
        time=datetime(1998, 6, 10, tzinfo=timezone.utc),
        interval=60,
        hosts=hosts,
        servers=servers,
        host_use=Usage.unmeasured(len(hosts)),
        server_use=Usage.unmeasured(len(servers)),
        services=services,
    )


def service(name: str, members: Sequence[Server], rate: list[float], **fields: Any) -> Service:
    ids = tuple(server.id for server in members)
    shared = {"max": 400, "task_mb": 4, "boot_time": 60 * BOOT_MINUTES, "vcpus": 1}
    return Service(name=name, members=ids, rate=rate, **shared, **fields)


def paper_experiment(rate: float) -> dict[str, tuple[list[int], Prediction]]:
    """Each algorithm's layout and figures. All three run the member count that RU-2S finds."""
    hosts = [Host(name=f"h{n}", **PAPER_HOST) for n in range(4)]
    empty = cloud(hosts, [], service("web", [], [rate], **PAPER_MEMBER))
    chosen = [step.host for step in dsm.plan(empty, "scale", mode="paper").of(Start)]
    results = {}
    for name, places in {
        "RU-2S": chosen,
        "Round robin": [hosts[n % 4].name for n in range(len(chosen))],
        "Max-U": [hosts[0].name] * len(chosen),
    }.items():
        plan = Plan([Start(service="web", host=host, reason=WHY) for host in places])
        layout = sorted(collections.Counter(places).values(), reverse=True)
        results[name] = layout, predict(empty, plan, ScaleParameters(mode="paper"))["web"]
    return results


def autoscaler_rule(utilisation: float = 0.65) -> Policy:
    """Kubernetes HPA as documented: a tolerance of 10%, and five minutes before scaling in."""
    recommendations: collections.deque[int] = collections.deque(maxlen=5)

    def decide(snapshot: dsm.Snapshot) -> Plan:
        (web,) = snapshot.services
        replicas = len(web.members)
        exact = web.rate[-1] / (web.service_rate * utilisation)
        within_tolerance = abs(exact / replicas - 1) <= 0.1
        recommendations.append(replicas if within_tolerance else math.ceil(exact))
        desired = max(web.min, recommendations[-1], min(replicas, max(recommendations)))
        hosts = [snapshot.hosts[n % len(snapshot.hosts)] for n in range(replicas, desired)]
        return Plan(
            [Start(service="web", host=host.name, reason=WHY) for host in hosts]
            + [Stop(service="web", server=member, reason=WHY) for member in web.members[desired:]]
        )

    return decide


class Score(NamedTuple):
    late_pct: float
    server_hours: float
    changes: int


def score(rates: list[float], policy: Policy) -> Score:
    """One audit a minute. A minute's requests are late if its serving members are too few."""
    hosts = [Host(name=f"h{n}", **HOST) for n in range(8)]
    first = range(max(2, math.ceil(rates[0] / MEMBER_RATE)))
    servers = [Server(id=str(n), host=f"h{n % 8}", vcpus=1, memory_mb=2048) for n in first]
    # No audit sees a scenario's last sample.
    start = cloud(hosts, servers, service("web", servers, [*rates, 0], **MEMBER))
    idle = start.server_use._replace(cpu=np.zeros((len(servers), len(rates) + 1)))
    load = scenario.from_snapshot(dataclasses.replace(start, server_use=idle), "")
    minutes = []

    def watched(snapshot: dsm.Snapshot) -> Plan:
        plan, rate, members = policy(snapshot), snapshot.services[0].rate[-1], snapshot.servers
        serving = sum(server.state == "active" for server in members)
        fullest = max(collections.Counter(server.host for server in members).values())
        late = rate > serving * MEMBER_RATE or fullest > HOST["cpus"]
        minutes.append((rate * late, len(members), len(plan.steps)))
        return plan

    replay(load._replace(warm_up=0), watched, audit_s=60, history_s=60 * HISTORY_MINUTES)
    late, member_minutes, changes = np.sum(minutes, axis=0)
    return Score(100 * late / sum(rates), member_minutes / 60, int(changes))


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
def paper() -> None:
    """Print the paper's table."""
    click.echo("| Rate | Algorithm | Layout | W, s | Rejected | Uc | Bs |\n" + "|---" * 7 + "|")
    for rate in (10, 15, 20):
        for name, (layout, found) in paper_experiment(rate).items():
            click.echo(
                f"| {rate} | {name} | {', '.join(map(str, layout))} | {found.response_time:.3g} "
                f"| {found.rejection:.1%} | {found.density:.3g} | {found.outage:.3g} |"
            )


@main.command()
@click.argument("counts", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--days", default=5, help="Length of each stretch.")
def trace(counts: Path, days: int) -> None:
    """Replay each stretch of COUNTS, a CSV of `period,count` with a row a minute."""
    rates = (np.loadtxt(counts, delimiter=",", skiprows=1, usecols=1) / 60).tolist()
    click.echo("| Days | Late requests, % | Server-hours | Starts and stops |\n" + "|---" * 4 + "|")
    for day in range(len(rates) // DAY - days + 1):
        stretch = rates[day * DAY : (day + days) * DAY]
        ours = score(stretch, lambda snapshot: dsm.plan(snapshot, "scale"))
        cells = [
            f"{own:.{digits}f} / {peer:.{digits}f} = {own / peer if peer else math.nan:.3f}"
            for own, peer, digits in zip(
                ours, score(stretch, autoscaler_rule()), (3, 0, 0), strict=True
            )
        ]
        click.echo(f"| {day + 1} to {day + days} | {' | '.join(cells)} |")


@main.command()
def speed() -> None:
    """Time one plan in which each service grows from 20 members to 29."""
    click.echo("| Hosts | Servers | Services | Steps | CPU time, ms |\n" + "|---" * 5 + "|")
    for size, count in ((10, 1), (1000, 20), (10000, 100)):
        hosts = [Host(name=f"h{n}", **HOST) for n in range(size)]
        servers = [
            Server(id=str(n), host=f"h{n % size}", vcpus=1, memory_mb=2048)
            for n in range(20 * size)
        ]
        services = [
            service(f"web{n}", servers[20 * n : 20 * n + 20], [400] * HISTORY_MINUTES, **MEMBER)
            for n in range(count)
        ]
        snapshot = cloud(hosts, servers, *services)
        started = time.process_time()
        steps = len(dsm.plan(snapshot, "scale").steps)
        taken_ms = 1000 * (time.process_time() - started)
        click.echo(f"| {size:,} | {len(servers):,} | {count} | {steps} | {taken_ms:.0f} |")


if __name__ == "__main__":
    main()
