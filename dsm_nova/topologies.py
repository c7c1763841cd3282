"""What seldom changes about a host, and is slow to read for each request."""

from typing import Any

import numpy as np

from dsm.core.model.usage import Floats, Indexes

_SHARED_CPUS, _DEDICATES, _CELL = range(3)


class Topologies:
    """Each host's cell, and whether it has dedicated CPUs, in the columns of `KnownHosts`."""

    def __init__(self) -> None:
        self._table = np.empty((3, 0), np.intp)
        self._cells: dict[str, int] = {}

    def read(
        self, hosts: list[Any], columns: Indexes, shared_cpus: Floats
    ) -> tuple[Indexes, Floats]:
        """A number for each host's cell, and how many of its CPUs servers are pinned to."""
        if (more := int(columns.max()) + 1 - self._table.shape[1]) > 0:
            self._table = np.pad(self._table, ((0, 0), (0, more)), constant_values=-1)
        # Dedicated CPUs come out of the shared ones, so a change shows in their number.
        for n in (self._table[_SHARED_CPUS].take(columns) != shared_cpus).nonzero()[0]:
            dedicates = any(node.pcpuset for node in _numa_nodes(hosts[n]))
            cell = self._cells.setdefault(hosts[n].cell_uuid, len(self._cells))
            self._table[:, columns[n]] = shared_cpus[n], dedicates, cell
        pinned = np.zeros(len(hosts))
        for n in self._table[_DEDICATES].take(columns).nonzero()[0]:
            pinned[n] = sum(len(node.pinned_cpus) for node in _numa_nodes(hosts[n]))
        return self._table[_CELL].take(columns), pinned


def _numa_nodes(host: Any) -> list[Any]:
    return host.numa_topology.cells if host.numa_topology else []
