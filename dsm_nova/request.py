"""What DSM reads from Nova's request spec."""

from typing import Any

import numpy as np
from nova.virt import hardware

from dsm.core.usage import Floats


def size(spec: Any) -> Floats:
    return np.array([spec.flavor.vcpus, spec.flavor.memory_mb], float)


def growth(spec: Any, hosts: list[Any]) -> Floats:
    """What the server would add to each host. Its own host already carries its old size."""
    sizes = np.repeat(size(spec)[:, None], len(hosts), axis=1)
    uuid = _field(spec, "instance_uuid")
    for home in [n for n, host in enumerate(hosts) if uuid in host.instances]:
        server = hosts[home].instances.get(uuid)
        # Nova gives a server's size only while it tracks instance changes.
        old = [_field(server, name) or np.inf for name in ("vcpus", "memory_mb")]
        sizes[:, home] = np.maximum(sizes[:, home] - old, 0)
    return sizes


def instances(spec: Any) -> int:
    return _field(spec, "num_instances") or 1


def names_its_host(spec: Any) -> bool:
    destination = _field(spec, "requested_destination")
    return bool(
        _field(destination, "host") or _field(spec, "force_hosts") or _field(spec, "force_nodes")
    )


def leaves_a_host(spec: Any) -> bool:
    """Whether it is an evacuation or a migration."""
    return bool(_field(spec, "ignore_hosts"))


def uses_huge_pages(spec: Any) -> bool:
    cells = _field(_field(spec, "numa_topology"), "cells") or ()
    return any(_field(cell, "pagesize") not in _SMALL_PAGES for cell in cells)


_SMALL_PAGES = (None, hardware.MEMPAGES_SMALL, 4)


def _field(record: Any, name: str) -> Any:
    """Nova's objects raise, or go to the database, for a field that is not set."""
    return getattr(record, name) if record is not None and name in record else None
