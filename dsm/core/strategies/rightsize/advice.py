"""The size that each server should have, for the plan and for the report alike."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dsm.core.model.flavor import Flavor
from dsm.core.model.records import Server
from dsm.core.model.snapshot import Snapshot
from dsm.core.reasons import Reason, Sizing
from dsm.core.state import CloudState
from dsm.core.strategies.rightsize.flavors import Catalog, closest
from dsm.core.strategies.rightsize.need import CPU, MEMORY, Need, kernel_share_mb
from dsm.core.strategies.rightsize.parameters import RightsizeParameters


class Advice(NamedTuple):
    server: Server
    peak_cpus: float  # NaN if it is not measured.
    peak_memory_mb: float
    wanted: tuple[float, float]  # The vCPUs and MB that would suit it, if it may be resized.
    vcpus: float
    memory_mb: float
    flavor: Flavor | None
    notes: list[Reason]  # What was left as it is, and why.

    @property
    def change(self) -> tuple[float, float]:
        """In MB and vCPUs."""
        return self.memory_mb - self.server.memory_mb, self.vcpus - self.server.vcpus


class _Size(NamedTuple):
    vcpus: float
    memory_mb: float
    flavor: Flavor | None = None


def advise(snapshot: Snapshot, parameters: RightsizeParameters) -> Iterator[Advice]:
    """Judge each server's CPU and memory apart, then find a size that it can really have."""
    use, (vcpus, memory_mb, _) = snapshot.server_use, snapshot.server_sizes
    month_cpus = np.array([server.month_cpus for server in snapshot.servers])
    month_mb = np.array([server.month_memory_mb for server in snapshot.servers])
    cpu = Need(CPU, use.cpu, vcpus, snapshot.interval, parameters, month_level=month_cpus)
    unusable = kernel_share_mb(memory_mb)
    memory = Need(MEMORY, use.memory, memory_mb, snapshot.interval, parameters, unusable, month_mb)
    cloud, sizes = CloudState(snapshot), _Sizes(snapshot)
    for n, server in enumerate(snapshot.servers):
        notes = _doubts(cpu.doubt(n), memory.doubt(n))
        size = own = _Size(server.vcpus, server.memory_mb)
        wanted = float(cpu.wanted[n]), float(memory.wanted[n])
        if wanted != own[:2]:
            obstacle = cloud.why_unresizable(server)
            found = obstacle or sizes.nearest(server, *wanted)
            if isinstance(found, _Size):
                size = found
            else:
                suits = Sizing.SIZE(vcpus=wanted[0], memory_mb=wanted[1])
                notes.append(Sizing.SIZE_KEPT(size=suits, why=found))
            wanted = own[:2] if obstacle else wanted
        yield Advice(server, float(cpu.peak[n]), float(memory.peak[n]), wanted, *size, notes)


def describe(vcpus: float, memory_mb: float) -> str:
    return str(Sizing.SIZE(vcpus=vcpus, memory_mb=memory_mb))


def _doubts(cpu: Reason | None, memory: Reason | None) -> list[Reason]:
    doubts = {"size": cpu} if cpu == memory else {"CPU": cpu, "memory": memory}
    return [Sizing.NOT_SHRUNK(resource=name, why=why) for name, why in doubts.items() if why]


class _Sizes:
    """The sizes that exist: the cloud's flavors, or else anything that a host could hold."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._catalog = Catalog(snapshot.flavors)
        self._hosts = {host.name: (host.cpus, host.memory_mb) for host in snapshot.hosts}
        self._host_sizes = sorted(set(self._hosts.values()), reverse=True)

    def nearest(self, server: Server, vcpus: float, memory_mb: float) -> _Size | Reason:
        if self._catalog.by_id:
            return self._nearest_flavor(server, vcpus, memory_mb)
        memory_mb = max(memory_mb, min(server.min_memory_mb, server.memory_mb))
        if not self._is_possible(server, vcpus, memory_mb):
            host_cpus, host_memory_mb = self._hosts[str(server.host)]
            vcpus = min(vcpus, max(host_cpus, server.vcpus))
            memory_mb = min(memory_mb, max(host_memory_mb, server.memory_mb))
            if (vcpus, memory_mb) == (server.vcpus, server.memory_mb):
                return Sizing.NO_HOST_THAT_LARGE()
        return _Size(vcpus, memory_mb)

    def _nearest_flavor(self, server: Server, vcpus: float, memory_mb: float) -> _Size | Reason:
        current = self._catalog.by_id.get(server.flavor or "")
        if current is None:
            return Sizing.FLAVOR_UNKNOWN()
        if (current.vcpus, current.memory_mb) != (server.vcpus, server.memory_mb):
            return Sizing.FLAVOR_NOT_ALLOCATED()
        choices = self._catalog.choices(server, current)
        possible = (f for f in choices if self._is_possible(server, f.vcpus, f.memory_mb))
        best = closest(possible, current, vcpus, memory_mb)
        return _Size(best.vcpus, best.memory_mb, best) if best else Sizing.NO_CLOSER_FLAVOR()

    def _is_possible(self, server: Server, vcpus: float, memory_mb: float) -> bool:
        return (vcpus <= server.vcpus and memory_mb <= server.memory_mb) or any(
            vcpus <= cpus and memory_mb <= memory for cpus, memory in self._host_sizes
        )
