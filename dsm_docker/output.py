"""What the commands print."""

from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from dsm.cli.common import print_json, print_table
from dsm.cli.output import print_line
from dsm.core.load.samples import newest
from dsm.core.model.plan import Migrate, Plan, Step
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats
from dsm_docker.cluster import Cluster


def warn(text: str) -> None:
    print_line(f"Warning: {text}", err=True)


def inventory(cluster: Cluster, as_json: bool) -> None:
    rows = [
        {
            **msgspec.structs.asdict(one.request),
            "node": node,
            "state": one.state,
            "address": one.address,
            "cpu_limit": one.cpus,
            "memory_limit_mb": one.memory_mb,
            "hard_memory_limit_mb": one.hard_memory_mb,
            "why_fixed": one.why_fixed and str(one.why_fixed),
        }
        for node, one in cluster.containers()
    ]
    if as_json:
        return print_json(rows)
    cells = {
        "Name": "{name}",
        "Node": "{node}",
        "State": "{state}",
        "Image": "{image}",
        "Address": "{address}",
        "CPUs": "{cpu_limit:g} of {cpus:g}",
        "MB": "{memory_limit_mb} of {memory_mb}",
    }
    return _table(cells, rows)


def use(snapshot: Snapshot, as_json: bool) -> None:
    nodes = [{"name": h.name, "cpus": h.cpus, "memory_mb": h.memory_mb} for h in snapshot.hosts]
    containers = [
        {"name": s.name, "node": s.host, "cpus": s.vcpus, "memory_mb": s.memory_mb}
        for s in snapshot.servers
    ]
    for rows, meters in ((nodes, snapshot.host_use), (containers, snapshot.server_use)):
        _add_use(rows, "cpus", meters.cpu)
        _add_use(rows, "memory_mb", meters.memory)
    if as_json:
        return print_json({"nodes": nodes, "containers": containers})
    cells = {
        "CPUs": "{cpus:g}",
        "Busy": "{used_cpus:.2f}",
        "Peak": "{peak_cpus:.2f}",
        "MB": "{memory_mb:.0f}",
        "MB used": "{used_memory_mb:.0f}",
        "MB peak": "{peak_memory_mb:.0f}",
    }
    _table({"Node": "{name}", **cells}, nodes)
    return _table({"Container": "{name}", "Node": "{node}", **cells}, containers)


def progress(
    snapshot: Snapshot,
    plan: Plan,
    outcomes: Iterable[tuple[Step, str | None]] | None,
    as_json: bool,
) -> bool:
    """Print each step as it ends, or as planned in a dry run. Returns whether none failed."""
    failures = {}
    for step, failure in outcomes or ((step, None) for step in plan.steps):
        if failure:
            failures[step.id] = failure
        if not as_json:
            print_line(_sentence(step, snapshot, failure, dry_run=outcomes is None))
    if as_json:
        result = plan.to_dict()
        for entry in result["steps"] if outcomes else ():
            entry["failure"] = failures.get(entry["id"])
        print_json(result)
    else:
        for note in plan.notes:
            print_line(f"{snapshot.name_of(note.subject)}: {note.text}")
        if not plan.steps:
            print_line("Nothing to do.")
    return not failures


def _sentence(step: Any, snapshot: Snapshot, failure: str | None, dry_run: bool) -> str:
    name = snapshot.name_of(step.server)
    if isinstance(step, Migrate):
        verb, what = "move", f"{name} from {step.source} to {step.destination}"
    else:
        cpus = f"{step.vcpus:g} vCPU{'' if step.vcpus == 1 else 's'}"
        verb, what = "resize", f"{name} to {cpus} and {step.memory_mb:,.0f} MB"
    if failure:
        return f"Could not {verb} {what}: {failure.rstrip('.')}."
    opening = f"Would {verb}" if dry_run else f"{verb.title()}d"
    return f"{opening} {what}. {step.reason}"


def _add_use(rows: list[Any], key: str, series: Floats) -> None:
    for row, used, peak in zip(rows, newest(series), np.fmax.reduce(series, axis=1), strict=True):
        row[f"used_{key}"], row[f"peak_{key}"] = round(float(used), 3), round(float(peak), 3)


def _table(cells: dict[str, str], rows: list[Any]) -> None:
    def text(cell: str, row: dict[str, Any]) -> str:
        return "-" if (value := cell.format_map(row)) in ("nan", "None") else value

    print_table(list(cells), ([text(cell, row) for cell in cells.values()] for row in rows))
