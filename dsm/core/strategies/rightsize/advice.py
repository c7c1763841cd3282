"""The size that each server should have, for the plan and for the report alike."""

import collections
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dsm.core.model.flavor import Flavor
from dsm.core.model.records import Server
from dsm.core.model.snapshot import Snapshot
from dsm.core.reasons import Reason, Sizing
from dsm.core.state import CloudState
from dsm.core.strategies.rightsize.flavors import can_replace, closer_flavors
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
    cloud = CloudState(snapshot)
    sizes = _Sizes(cloud)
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
    """The sizes that exist: the cloud's flavors, or else any that an eligible host could hold."""

    def __init__(self, cloud: CloudState) -> None:
        self._cloud, self._largest = cloud, cloud.resources.max_unit[:2].T
        self._flavors = {flavor.id: flavor for flavor in cloud.snapshot.flavors}
        self._by_specs: dict[object, list[Flavor]] = collections.defaultdict(list)
        for flavor in cloud.snapshot.flavors:
            self._by_specs[frozenset(flavor.extra_specs.items())].append(flavor)

    def nearest(self, server: Server, vcpus: float, memory_mb: float) -> _Size | Reason:
        if self._flavors:
            return self._nearest_flavor(server, vcpus, memory_mb)
        size = vcpus, max(memory_mb, min(server.min_memory_mb, server.memory_mb))
        if self._is_possible(server, *size):
            return _Size(*size)
        most = np.maximum(self._largest[self._cloud.host_of(server)], server.size[:2])
        capped = _Size(*np.minimum(size, most).tolist())
        return Sizing.NO_HOST_THAT_LARGE() if capped[:2] == server.size[:2] else capped

    def _nearest_flavor(self, server: Server, vcpus: float, memory_mb: float) -> _Size | Reason:
        current = self._flavors.get(server.flavor or "")
        if current is None:
            return Sizing.FLAVOR_UNKNOWN()
        if (current.vcpus, current.memory_mb) != (server.vcpus, server.memory_mb):
            return Sizing.FLAVOR_NOT_ALLOCATED()
        alike = self._by_specs[frozenset(current.extra_specs.items())]
        choices = (flavor for flavor in alike if can_replace(flavor, current, server))
        ranked = closer_flavors(choices, current, vcpus, memory_mb)
        best = next((f for f in ranked if self._is_possible(server, f.vcpus, f.memory_mb)), None)
        return _Size(best.vcpus, best.memory_mb, best) if best else Sizing.NO_CLOSER_FLAVOR()

    def _is_possible(self, server: Server, vcpus: float, memory_mb: float) -> bool:
        if vcpus <= server.vcpus and memory_mb <= server.memory_mb:
            return True
        largest = self._largest[self._cloud.constraints.eligible(server)]
        return bool((largest >= (vcpus, memory_mb)).all(axis=1).any())
