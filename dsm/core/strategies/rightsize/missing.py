"""The few flavors that would free most, if the cloud offered them."""

import collections
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from dsm.core.model.snapshot import Snapshot
from dsm.core.strategies.rightsize.advice import Advice

MOST = 3


class MissingFlavor(Struct):
    vcpus: float
    memory_mb: float
    like: str  # The name of a flavor whose disks and extra specs it must have.
    servers: int
    # Beyond what the flavors on offer, and those listed before it, would free.
    vcpus_freed: float
    memory_mb_freed: float


def missing_flavors(snapshot: Snapshot, advised: Sequence[Advice]) -> list[MissingFlavor]:
    """Greedily, among powers of two. A share of the cloud's vCPUs weighs as one of its memory."""
    flavors = {flavor.id: flavor for flavor in snapshot.flavors}
    families = collections.defaultdict(list)
    for advice in advised:
        flavor, server = flavors.get(advice.server.flavor or ""), advice.server
        if flavor and advice.wanted != (advice.vcpus, advice.memory_mb):
            root_gb = None if server.root_on_volume else flavor.disk_gb
            specs = frozenset(flavor.extra_specs.items())
            families[root_gb, flavor.ephemeral_gb, flavor.swap_mb, specs].append(advice)
    weights = 1 / snapshot.server_sizes[:2].sum(axis=1).clip(1)
    found = [
        flavor
        for family in families.values()
        for flavor in _for_family(family, flavors[str(family[0].server.flavor)].name, weights)
    ]
    return sorted(found, key=lambda f: -weights @ (f.vcpus_freed, f.memory_mb_freed))[:MOST]


def _for_family(family: list[Advice], like: str, weights: np.ndarray) -> list[MissingFlavor]:
    wanted = np.array([(a.wanted[0], max(a.wanted[1], a.server.min_memory_mb)) for a in family])
    sizes = np.array([(advice.vcpus, advice.memory_mb) for advice in family], float)
    candidates = np.unique(np.minimum(2 ** np.ceil(np.log2(wanted.clip(1))), sizes), axis=0)

    def freed_by(size: np.ndarray) -> np.ndarray:
        return (sizes - size) * ((wanted <= size) & (size <= sizes)).all(axis=1, keepdims=True)

    found = []
    for _ in range(MOST):
        best = max(candidates, key=lambda size: freed_by(size).sum(axis=0) @ weights)
        freed = freed_by(best)
        if servers := int(freed.any(axis=1).sum()):
            (vcpus, memory_mb), total = best.tolist(), freed.sum(axis=0).tolist()
            found.append(MissingFlavor(vcpus, memory_mb, like, servers, *total))
            sizes -= freed
    return found
