"""What DSM reads from Nova's request spec."""

from typing import Any

import numpy as np
from nova.virt import hardware

from dsm.core.model.usage import Floats

_SMALL_PAGES = (None, hardware.MEMPAGES_SMALL, 4)


class Request:
    def __init__(self, spec: Any) -> None:
        self.flavor = spec.flavor
        cells = _field(_field(spec, "numa_topology"), "cells") or ()
        pinned = sum(len(_field(cell, "pcpuset") or ()) for cell in cells)
        self.size: Floats = np.array([self.flavor.vcpus - pinned, self.flavor.memory_mb], float)
        self.is_pinned = pinned == self.flavor.vcpus
        self.instances: int = _field(spec, "num_instances") or 1
        self.names_its_host = bool(
            _field(_field(spec, "requested_destination"), "host")
            or _field(spec, "force_hosts")
            or _field(spec, "force_nodes")
        )
        self.leaves_a_host = bool(_field(spec, "ignore_hosts"))  # An evacuation or a migration.
        self.uses_huge_pages = any(_field(cell, "pagesize") not in _SMALL_PAGES for cell in cells)
        self.uuid = _field(spec, "instance_uuid")

    def growth(self, hosts: list[Any]) -> Floats:
        """What the server would add to each host. Its own host already carries its old size."""
        sizes, uuid = self.size[:, None].repeat(len(hosts), axis=1), self.uuid
        for home in [host for host in hosts if uuid in host.instances]:
            # Nova gives a server's size only while it tracks instance changes.
            server = home.instances.get(uuid)
            old = [_field(server, name) or np.inf for name in ("vcpus", "memory_mb")]
            sizes[:, hosts.index(home)] = np.maximum(self.size - old, 0)
        if self.uses_huge_pages:
            # Their pool is set aside, and Nova's NUMA filter accounts for it to the page.
            sizes[1] = 0
        return sizes


def _field(record: Any, name: str) -> Any:
    """Nova's objects raise, or go to the database, for a field that is not set."""
    return getattr(record, name) if record is not None and record.obj_attr_is_set(name) else None
