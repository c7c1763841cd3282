"""Learn sizes from one week of Bitbrains, then live through the other, beside two peers.

python benchmarks/rightsizing.py bitbrains.tar.xz
"""

from datetime import datetime, timezone
from pathlib import Path

import click
import numpy as np

import dsm
from dsm.cli.common import print_table
from dsm.core.model.plan import Resize
from dsm.core.model.records import Host, Server
from dsm.core.model.usage import Usage
from dsm.simulation import traces

WEEK = 2016
LEAST_MB = 256  # VPA's own floor.
FIGURES = ["vCPUs freed", "Memory freed", "CPU cut off", "Short of memory"]
RESAMPLES = 1000


def dsm_sizes(trace, week, **parameters):
    servers = [
        Server(id=name, host="host", vcpus=vcpus, memory_mb=memory_mb)
        for name, vcpus, memory_mb in zip(trace.names, trace.vcpus, trace.memory_mb, strict=True)
    ]
    snapshot = dsm.Snapshot(
        time=datetime.now(timezone.utc),
        interval=trace.interval,
        hosts=[Host(name="host", cpus=trace.vcpus.sum(), memory_mb=trace.memory_mb.sum())],
        servers=servers,
        host_use=Usage.unmeasured(1),
        server_use=Usage.unmeasured(len(servers))._replace(
            cpu=trace.cpu[:, week], memory=trace.memory[:, week]
        ),
    )
    resized = {s.server: s for s in dsm.plan(snapshot, "rightsize", **parameters).of(Resize)}
    sized = [resized.get(server.id, server) for server in servers]
    return np.array([(one.vcpus, one.memory_mb) for one in sized]).T


def vpa_sizes(trace, week):
    """The 90th percentile of CPU samples and of daily memory peaks, plus 15%."""
    daily_peaks = np.nanmax(trace.memory[:, week].reshape(len(trace.names), 7, -1), axis=2)
    return (
        np.ceil(np.nanquantile(trace.cpu[:, week], 0.9, axis=1) * 1.15),
        np.nanquantile(daily_peaks, 0.9, axis=1) * 1.15,
    )


def outcome(trace, week, vcpus, memory_mb):
    """Each figure's part and whole, by server. A trace cannot show what growing would bring."""
    vcpus = np.clip(vcpus, 1, trace.vcpus)
    memory_mb = np.clip(memory_mb, LEAST_MB, trace.memory_mb)
    cpu, memory = np.nan_to_num(trace.cpu[:, week]), np.nan_to_num(trace.memory[:, week])
    return np.array(
        [
            (trace.vcpus - vcpus, trace.vcpus),
            (trace.memory_mb - memory_mb, trace.memory_mb),
            (np.maximum(cpu - vcpus[:, None], 0).sum(axis=1), cpu.sum(axis=1)),
            (memory.max(axis=1) > memory_mb, np.ones(len(vcpus))),
        ]
    )


def figures(outcomes, counts):
    """`counts` says how many times each server is in the cloud."""
    part, whole = (outcomes @ counts).swapaxes(0, 1)
    return part / whole


def targets_met(ours, vpa):
    return [
        ours[0] >= 0.7 * vpa[0],
        ours[1] >= 0.5 * vpa[1],
        ours[2] <= 0.005,
        ours[3] <= vpa[3] / 5,
    ]


def compare(trace, past, future, chosen, title):
    outcomes = {
        "DSM": outcome(trace, future, *dsm_sizes(trace, past)),
        "DSM, paper mode": outcome(trace, future, *dsm_sizes(trace, past, mode="paper")),
        "VPA's rule": outcome(trace, future, *vpa_sizes(trace, past)),
    }
    rows = [
        [name, *(f"{figure:.2%}" for figure in figures(one, chosen))]
        for name, one in outcomes.items()
    ]
    count = chosen.sum()
    resampled = np.random.default_rng(0).multinomial(count, chosen / count, RESAMPLES).T
    met = targets_met(*(figures(outcomes[name], resampled) for name in ("DSM", "VPA's rule")))
    rows.append(["Resamples on target", *(f"{held.mean():.0%}" for held in met)])
    print_table(["", *FIGURES], rows, f"{count} servers {title}")


@click.command(help=__doc__)
@click.argument("path", type=click.Path(exists=True, path_type=Path))
def main(path):
    trace = traces.read(path)
    first, second = slice(WEEK), slice(WEEK, 2 * WEEK)
    steady = np.array([name not in trace.resized for name in trace.names])
    for chosen, which in ((steady, "that kept one size"), (np.ones_like(steady), "in all")):
        compare(trace, first, second, chosen, f"{which}: week 1, then 2")
        compare(trace, second, first, chosen, f"{which}: week 2, then 1")


if __name__ == "__main__":
    main()
