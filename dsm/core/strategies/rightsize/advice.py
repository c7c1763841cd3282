"""The size that each server should have, for the plan and for the report alike."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from dsm.core.model.flavor import Flavor
from dsm.core.model.records import Server
from dsm.core.model.snapshot import Snapshot
from dsm.core.rules import Rules
from dsm.core.strategies.rightsize.flavors import Catalog, closest
from dsm.core.strategies.rightsize.need import CPU, MEMORY, Need
from dsm.core.strategies.rightsize.parameters import RightsizeParameters


class Advice(NamedTuple):
    server: Server
    peak_cpus: float  # NaN if it is not measured.
    peak_memory_mb: float
    vcpus: float
    memory_mb: float
    flavor: Flavor | None
    notes: list[str]  # What was left as it is, and why.

    @property
    def is_change(self) -> bool:
        return (self.vcpus, self.memory_mb) != (self.server.vcpus, self.server.memory_mb)

    @property
    def grows(self) -> bool:
        return self.vcpus > self.server.vcpus or self.memory_mb > self.server.memory_mb


class _LeftAlone(Exception):
    """The server keeps its size, for the reason given."""


def advise(snapshot: Snapshot, parameters: RightsizeParameters) -> Iterator[Advice]:
    """Judge each server's CPU and memory apart, then find a size that it can really have."""
    rules, use = Rules(snapshot), snapshot.server_use
    cpu = Need(CPU, use.cpu, rules.sizes[0], snapshot.interval, parameters)
    memory = Need(MEMORY, use.memory, rules.sizes[1], snapshot.interval, parameters)
    sizes = _Sizes(snapshot)
    for n, server in enumerate(snapshot.servers):
        notes = _doubts(cpu.doubt(n), memory.doubt(n))
        wanted = float(cpu.wanted[n]), float(memory.wanted[n])
        vcpus, memory_mb, flavor = server.vcpus, server.memory_mb, None
        if wanted != (vcpus, memory_mb):
            try:
                if obstacle := _obstacle(rules, server):
                    raise _LeftAlone(obstacle)
                vcpus, memory_mb, flavor = sizes.nearest(server, *wanted)
            except _LeftAlone as why:
                notes.append(f"{describe(*wanted)} would suit it, but {why}.")
        peaks = float(cpu.peak[n]), float(memory.peak[n])
        yield Advice(server, *peaks, vcpus, memory_mb, flavor, notes)


def describe(vcpus: float, memory_mb: float) -> str:
    return f"{vcpus:g} vCPU{'' if vcpus == 1 else 's'} and {memory_mb:,.0f} MB"


def _doubts(cpu: str | None, memory: str | None) -> list[str]:
    doubts = {"It": cpu} if cpu == memory else {"Its CPU": cpu, "Its memory": memory}
    return [f"{subject} is not shrunk: {why}." for subject, why in doubts.items() if why]


def _obstacle(rules: Rules, server: Server) -> str | None:
    """A resize is a cold move, so hardware that rules out a live one need not stop it."""
    if server.resizable is False:
        return server.why_fixed or "it is marked not resizable"
    return rules.why_fixed(replace(server, movable=True) if server.resizable else server)


class _Sizes:
    """The sizes that exist: the cloud's flavors, or else anything that a host could hold."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._catalog = Catalog(snapshot.flavors)
        self._hosts = {host.name: (host.cpus, host.memory_mb) for host in snapshot.hosts}
        self._host_sizes = sorted(set(self._hosts.values()), reverse=True)

    def nearest(
        self, server: Server, vcpus: float, memory_mb: float
    ) -> tuple[float, float, Flavor | None]:
        if self._catalog.by_id:
            flavor = self._nearest_flavor(server, vcpus, memory_mb)
            return flavor.vcpus, flavor.memory_mb, flavor
        memory_mb = max(memory_mb, min(server.min_memory_mb, server.memory_mb))
        if not self._is_possible(server, vcpus, memory_mb):
            host_cpus, host_memory_mb = self._hosts[str(server.host)]
            vcpus = min(vcpus, max(host_cpus, server.vcpus))
            memory_mb = min(memory_mb, max(host_memory_mb, server.memory_mb))
            if (vcpus, memory_mb) == (server.vcpus, server.memory_mb):
                raise _LeftAlone("no host is that large")
        return vcpus, memory_mb, None

    def _nearest_flavor(self, server: Server, vcpus: float, memory_mb: float) -> Flavor:
        current = self._catalog.by_id.get(server.flavor or "")
        if current is None:
            raise _LeftAlone("its flavor is not known")
        if (current.vcpus, current.memory_mb) != (server.vcpus, server.memory_mb):
            raise _LeftAlone("its allocation is not the size of its flavor")
        choices = self._catalog.choices(server, current)
        possible = (f for f in choices if self._is_possible(server, f.vcpus, f.memory_mb))
        flavor = closest(possible, current, vcpus, memory_mb)
        if flavor is None:
            raise _LeftAlone(
                "its project has no closer flavor with the same extra specs and no smaller a disk"
            )
        return flavor

    def _is_possible(self, server: Server, vcpus: float, memory_mb: float) -> bool:
        return (vcpus <= server.vcpus and memory_mb <= server.memory_mb) or any(
            vcpus <= cpus and memory_mb <= memory for cpus, memory in self._host_sizes
        )
