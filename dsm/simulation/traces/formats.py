"""The files that hold traces. Each reader gives None for a file that is not of its kind."""

import collections
import math
import re

import numpy as np

from dsm.core.errors import InvalidInput
from dsm.core.model.usage import Floats
from dsm.simulation.traces.sheet import Sheet
from dsm.simulation.traces.trace import MB_PER_VCPU, PUBLISHED_INTERVAL_S, ServerTrace, usual_vcpus

MOST_LIKELY_CORES = 64
CPU_UNITS = ("cores", "percent", "fraction")
_SYNONYMS = {
    **dict.fromkeys(("timestamp", "date", "datetime"), "time"),
    **dict.fromkeys(("vm", "instance", "server_id"), "server"),
    **dict.fromkeys(("use", "usage", "cores"), "cpu"),
    **dict.fromkeys(("use_percent", "usage_percent"), "cpu_percent"),
}


def parse(text: str, name: str, number: int, cpu_unit: str | None = None) -> list[ServerTrace]:
    """`number` counts the files of a trace, to vary the sizes of servers that have none."""
    servers = _bitbrains_or_materna(text, name)
    if servers is None:
        servers = _plain_csv(text) or _percentages(text, name, usual_vcpus(number))
    if servers is None:
        servers = _grafana(text, cpu_unit)
    elif cpu_unit:
        raise InvalidInput("--cpu-unit applies only to a CSV with a column for each server.")
    if servers is None:
        raise InvalidInput(
            "Expected a CSV with the columns `time`, `server` and `cpu`, or `time` and one for "
            "each server, or a PlanetLab, Google, Bitbrains or Materna file."
        )
    return servers


def _percentages(text: str, name: str, vcpus: int) -> list[ServerTrace] | None:
    """PlanetLab has a CPU percentage on each line, and Google one for memory after it."""
    if not re.match(r"\s*[\d.eE+-]+([ \t]+[\d.eE+-]+)?[ \t]*(\n|$)", text):
        return None
    rows: list[list[float]] = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            row = [float(cell) for cell in line.split()]
        except ValueError:
            row = [-1]
        if row:
            if min(row) < 0 or (rows and len(row) != len(rows[0])):
                raise InvalidInput(f"Line {number}: {line[:40]!r} is not a row of percentages.")
            rows.append(row)
    cpu, *memory = np.array(rows).T / 100
    memory_mb = vcpus * MB_PER_VCPU
    used_mb = (memory[0] if memory else np.full(len(cpu), np.nan)) * memory_mb
    times = np.arange(len(cpu), dtype=float) * PUBLISHED_INTERVAL_S
    return [ServerTrace(name, vcpus, memory_mb, times, cpu * vcpus, used_mb)]


def _bitbrains_or_materna(text: str, name: str) -> list[ServerTrace] | None:
    """A server that was resized keeps its largest size. One that never had any is left out."""
    columns = ("cpu_cores", "cpu_usage_percent", "memory_capacity_provisioned_kb")
    synonyms = dict.fromkeys(("timestamp", "timestamp_ms"), "time")
    if (table := Sheet.find(text, ("time", "memory_usage_kb", *columns), synonyms)) is None:
        return None
    cores, percent, capacity_kb = map(table.numbers, columns)
    vcpus, memory_mb = _largest(cores), round(_largest(capacity_kb) / 1024)
    if not (vcpus and memory_mb):
        return []
    times, used_mb = table.seconds("time"), table.numbers("memory_usage_kb") / 1024
    cpu = np.minimum(percent / 100, 1) * cores
    resized = bool(np.ptp(cores) or np.ptp(capacity_kb))
    return [ServerTrace(name.removesuffix(".csv"), vcpus, memory_mb, times, cpu, used_mb, resized)]


def _plain_csv(text: str) -> list[ServerTrace] | None:
    if (table := Sheet.find(text, ("time", "server"), _SYNONYMS)) is None:
        return None
    if not {"cpu", "cpu_percent"} & set(table.names):
        raise InvalidInput("The header needs a `cpu` (cores busy) or a `cpu_percent` column.")
    times = table.seconds("time")
    cpu, cpu_in_percent = _use(table, "cpu", len(times))
    memory, memory_in_percent = _use(table, "memory", len(times))
    sizes = [_optional(table, name, len(times)) for name in ("vcpus", "memory_mb")]
    rows_of = collections.defaultdict(list)
    for row, server in enumerate(table.texts("server")):
        rows_of[server or table.refuse("server", row, "is empty")].append(row)

    servers = []
    for number, (server, rows) in enumerate(sorted(rows_of.items())):
        vcpus, memory_mb = (_largest(size[rows]) for size in sizes)
        cores, used_mb = cpu[rows], memory[rows]
        if cpu_in_percent:
            vcpus = vcpus or usual_vcpus(number)
            cores = cores / 100 * vcpus
        elif _largest(cores) > (2 * vcpus or MOST_LIKELY_CORES):
            cause = (
                "is too many cores for the server. Name the column `cpu_percent`, or give `vcpus`"
            )
            table.refuse("cpu", rows[np.nanargmax(cores)], cause)
        vcpus = vcpus or _power_of_two(_largest(cores))
        if memory_in_percent:
            memory_mb = memory_mb or vcpus * MB_PER_VCPU
            used_mb = used_mb / 100 * memory_mb
        memory_mb = memory_mb or max(vcpus * MB_PER_VCPU, _power_of_two(_largest(used_mb)))
        servers.append(ServerTrace(server, vcpus, memory_mb, times[rows], cores, used_mb))
    return servers


def _grafana(text: str, unit: str | None) -> list[ServerTrace] | None:
    """The time, and each server's CPU under its name."""
    table = Sheet.find(text, ("time",), _SYNONYMS)
    # With one of these, it is a file of another kind that lacks a column.
    if table is None or {"cpu", "cpu_percent", "cpu_cores", "cpu_usage_percent"} & set(table.names):
        return None
    at = table.names.index("time")
    table.names = [*table.titles[:at], "time", *table.titles[at + 1 :]]
    times, servers = table.seconds("time"), []
    for number, server in enumerate(sorted(set(table.names) - {"time", ""})):
        values, in_percent = _use(table, server, len(times))
        if not (in_percent or unit or np.isnan(values).all()):
            cause = f"has no unit. Give --cpu-unit, one of {', '.join(CPU_UNITS)}"
            table.refuse(server, np.isnan(values).argmin(), cause)
        if unit == "cores" and not in_percent:
            vcpus, cores = _power_of_two(_largest(values)), values
        else:
            vcpus = usual_vcpus(number)
            cores = values * vcpus / (100 if in_percent or unit == "percent" else 1)
        unmeasured = np.full(len(times), np.nan)
        servers.append(ServerTrace(server, vcpus, vcpus * MB_PER_VCPU, times, cores, unmeasured))
    return servers or None


def _use(table: Sheet, meter: str, length: int) -> tuple[Floats, bool]:
    """A meter's column, and whether it is in percent."""
    if meter in table.names:
        return table.numbers(meter), any(cell.endswith("%") for cell in table.texts(meter))
    return _optional(table, f"{meter}_percent", length), True


def _optional(table: Sheet, name: str, length: int) -> Floats:
    return table.numbers(name) if name in table.names else np.full(length, np.nan)


def _largest(values: Floats) -> float:
    return float(np.nanmax(values, initial=0))


def _power_of_two(at_least: float) -> float:
    return 2 ** math.ceil(math.log2(max(at_least, 1)))
