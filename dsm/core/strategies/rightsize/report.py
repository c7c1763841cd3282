"""What each project reserves, uses and could free."""

import collections
import math

from msgspec import Struct

from dsm.core.model.snapshot import Snapshot
from dsm.core.strategies.rightsize.advice import Advice, advise
from dsm.core.strategies.rightsize.parameters import RightsizeParameters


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
    vcpus: Amounts
    memory_mb: Amounts
    servers: list[ServerUse]


def by_project(snapshot: Snapshot, parameters: RightsizeParameters) -> list[ProjectUse]:
    """Projects and their servers, those with the most memory to free first."""
    projects = collections.defaultdict(list)
    for advice in advise(snapshot, parameters):
        if advice.server.host is not None:  # A shelved server reserves nothing.
            projects[advice.server.project].append(_server_use(advice))
    report = [
        ProjectUse(
            project,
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
        " ".join(advice.notes),
    )


def _most_spare(use: ServerUse | ProjectUse) -> tuple[float, float]:
    return -use.memory_mb.spare, -use.vcpus.spare
