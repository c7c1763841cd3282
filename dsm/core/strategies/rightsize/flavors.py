"""Choose the flavor that comes closest to a wanted size."""

import collections
from collections.abc import Iterable

from dsm.core.model.flavor import Flavor
from dsm.core.model.records import Server


class Catalog:
    def __init__(self, flavors: Iterable[Flavor]) -> None:
        self.by_id = {flavor.id: flavor for flavor in flavors}
        self._families: dict[object, list[Flavor]] = collections.defaultdict(list)
        for flavor in self.by_id.values():
            self._families[_family(flavor)].append(flavor)

    def choices(self, server: Server, current: Flavor) -> list[Flavor]:
        return [
            flavor
            for flavor in self._families[_family(current)]
            if _is_open(flavor, current, server.project)
            and flavor.memory_mb >= server.min_memory_mb
            and (flavor.disk_gb >= server.min_disk_gb or not flavor.disk_gb)
        ]


def can_replace(flavor: Flavor, current: Flavor, project: str | None) -> bool:
    """Whether the project may use the flavor, and nothing but the server's size would change."""
    return _family(flavor) == _family(current) and _is_open(flavor, current, project)


def closest(
    choices: Iterable[Flavor], current: Flavor, vcpus: float, memory_mb: float
) -> Flavor | None:
    """The smallest flavor that holds the wanted size, or that comes nearest to it."""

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

    return min(
        filter(is_better, choices),
        key=lambda f: (shortfall(f), size(f), f.disk_gb + f.ephemeral_gb, f.swap_mb, f.id),
        default=None,
    )


def _family(flavor: Flavor) -> object:
    # A root disk of 0 GB is as large as the image, so it compares with no other size.
    return frozenset(flavor.extra_specs.items()), flavor.disk_gb == 0


def _is_open(flavor: Flavor, current: Flavor, project: str | None) -> bool:
    return (
        (flavor.projects is None or project in flavor.projects)
        and flavor.disk_gb >= current.disk_gb
        and flavor.ephemeral_gb >= current.ephemeral_gb
        and flavor.swap_mb >= current.swap_mb
    )
