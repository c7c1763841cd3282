"""What a `rightsize` plan would bring if all of it ran."""

import dataclasses

from msgspec.structs import replace

from dsm.core.model.plan import Resize, SetRatio
from dsm.core.model.snapshot import Snapshot
from dsm.core.strategies.rightsize.strategy import RightsizeParameters, rightsize


@dataclasses.dataclass
class Gains:
    oversized_servers: int = 0
    starved_servers: int = 0
    ratios_changed: int = 0
    # Net, so below 0 when servers grow or ratios fall.
    vcpus_freed: float = 0
    memory_freed: float = 0  # MB.


def gains(snapshot: Snapshot, parameters: RightsizeParameters) -> Gains:
    """The recommendations that a long plan leaves out count too."""
    settings = replace(snapshot.settings, most_recommendations=None)
    plan, total = rightsize(dataclasses.replace(snapshot, settings=settings), parameters), Gains()
    for resize in plan.of(Resize):
        server = snapshot.servers[snapshot.server_index[resize.server]]
        grows = resize.vcpus > server.vcpus or resize.memory_mb > server.memory_mb
        total.starved_servers += grows
        total.oversized_servers += not grows and (resize.vcpus, resize.memory_mb) != server.size[:2]
        total.vcpus_freed += server.vcpus - resize.vcpus
        total.memory_freed += server.memory_mb - resize.memory_mb
    for change in plan.of(SetRatio):
        host = snapshot.hosts[snapshot.host_index[change.host]]
        rise = change.ratio - change.previous
        total.ratios_changed += 1
        if change.resource == "cpu":
            total.vcpus_freed += rise * (host.cpus - host.reserved_cpus)
        else:
            total.memory_freed += rise * (host.memory_mb - host.reserved_memory_mb)
    return total
