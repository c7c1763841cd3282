"""Choose the flavor that comes closest to a wanted size."""

from collections.abc import Iterable

from dsm.core.model.flavor import Flavor
from dsm.core.model.records import Server


def can_replace(flavor: Flavor, current: Flavor, server: Server) -> bool:
    """Whether the server may have the flavor, and nothing but its size would change."""
    # A disk never shrinks again, so it grows only with a server that grows, and no faster.
    growth = max(flavor.vcpus / current.vcpus, flavor.memory_mb / current.memory_mb, 1)
    # A root disk of 0 GB is as large as the image.
    root_suits = server.root_on_volume or (
        current.disk_gb <= flavor.disk_gb <= growth * current.disk_gb
        and (flavor.disk_gb >= server.min_disk_gb or not flavor.disk_gb)
    )
    return (
        root_suits
        and current.ephemeral_gb <= flavor.ephemeral_gb <= growth * current.ephemeral_gb
        and flavor.swap_mb >= current.swap_mb
        and flavor.memory_mb >= server.min_memory_mb
        and (flavor.projects is None or server.project in flavor.projects)
        and flavor.extra_specs == current.extra_specs
    )


def closer_flavors(
    choices: Iterable[Flavor], current: Flavor, vcpus: float, memory_mb: float
) -> list[Flavor]:
    """The best first: the smallest that holds the wanted size, or that comes nearest to it."""

    def shortfall(flavor: Flavor) -> float:
        return max(1 - flavor.vcpus / vcpus, 0) + max(1 - flavor.memory_mb / memory_mb, 0)

    def is_better(flavor: Flavor) -> bool:
        if flavor.vcpus < min(vcpus, current.vcpus):
            return False
        if flavor.memory_mb < min(memory_mb, current.memory_mb):
            return False
        within = flavor.vcpus <= current.vcpus and flavor.memory_mb <= current.memory_mb
        return shortfall(flavor) < shortfall(current) or (within and size(flavor) < size(current))

    def size(flavor: Flavor) -> float:
        return flavor.vcpus / current.vcpus + flavor.memory_mb / current.memory_mb

    return sorted(
        filter(is_better, choices),
        key=lambda f: (shortfall(f), size(f), f.disk_gb + f.ephemeral_gb, f.swap_mb, f.id),
    )
