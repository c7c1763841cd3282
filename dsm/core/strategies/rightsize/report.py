"""What each project reserves, uses and could free."""

import collections
import math
from collections.abc import Iterable

from msgspec import Struct

from dsm.core.strategies.rightsize.advice import Advice


class Amounts(Struct):
    reserved: float
    used: float | None  # The peak, or the sum of the servers' peaks. None if none is measured.
    spare: float  # What resizing the oversized servers would free.
    short: float  # What resizing the starved ones would take.

    @classmethod
    def of(cls, size: float, peak: float, advised: float) -> "Amounts":
        used = None if math.isnan(peak) else round(peak, 2)
        return cls(size, used, max(size - advised, 0), max(advised - size, 0))

    @classmethod
    def total(cls, parts: list["Amounts"]) -> "Amounts":
        used = [part.used for part in parts if part.used is not None]
        return cls(
            sum(part.reserved for part in parts),
            round(sum(used), 2) if used else None,
            sum(part.spare for part in parts),
            sum(part.short for part in parts),
        )


class ServerUse(Struct):
    id: str
    name: str | None
    vcpus: Amounts
    memory_mb: Amounts
    new_flavor: str | None
    note: str


class ProjectUse(Struct):
    project: str | None
    project_name: str | None
    vcpus: Amounts
    memory_mb: Amounts
    servers: list[ServerUse]


def by_project(advised: Iterable[Advice]) -> list[ProjectUse]:
    """Projects and their servers, those with the most memory to free first."""
    projects = collections.defaultdict(list)
    for advice in advised:
        if (server := advice.server).host is not None:  # A shelved server reserves nothing.
            projects[server.project, server.project_name].append(_server_use(advice))
    report = [
        ProjectUse(
            *project,
            Amounts.total([server.vcpus for server in servers]),
            Amounts.total([server.memory_mb for server in servers]),
            sorted(servers, key=_most_spare),
        )
        for project, servers in projects.items()
    ]
    return sorted(report, key=_most_spare)


def _server_use(advice: Advice) -> ServerUse:
    server = advice.server
    return ServerUse(
        server.id,
        server.name,
        Amounts.of(server.vcpus, advice.peak_cpus, advice.vcpus),
        Amounts.of(server.memory_mb, advice.peak_memory_mb, advice.memory_mb),
        advice.flavor.name if advice.flavor else None,
        " ".join(map(str, advice.notes)),
    )


def _most_spare(use: ServerUse | ProjectUse) -> tuple[float, float]:
    return -use.memory_mb.spare, -use.vcpus.spare
