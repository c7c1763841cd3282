"""Placement's resource classes as the rows of arrays."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from dsm.core.model.records import COMMON, Server
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats

VCPU, MEMORY_MB, DISK_GB = range(3)
ROUNDING = 1e-7


class Resources:
    """The common classes, then the others that this cloud has. Columns are hosts or servers."""

    def __init__(self, snapshot: Snapshot) -> None:
        hosts, servers = snapshot.hosts, snapshot.servers
        others = set().union(*(h.resources for h in hosts), *(s.resources for s in servers))
        # No host has any of the last row, which stands for a class that the cloud does not know.
        self.classes = [*COMMON, *sorted(others - set(COMMON)), "resources"]
        self._row = {name: row for row, name in enumerate(self.classes)}

        self.capacity = self._table([h.capacity for h in hosts], (h.resources for h in hosts))
        self.held = self._table(
            [(h.held_vcpus, h.held_memory_mb, h.held_disk_gb) for h in hosts],
            (h.held_resources for h in hosts),
        )
        self.demand = self._table(snapshot.server_sizes.T, (s.resources for s in servers))
        # Whatever its ratios, a host takes no server that is larger than itself.
        self.max_unit = np.full_like(self.capacity, np.inf)
        self.max_unit[VCPU] = [host.cpus for host in hosts]
        self.max_unit[MEMORY_MB] = [host.memory_mb for host in hosts]

    def demand_of(self, server: Server) -> Floats:
        """What Placement allocates to a server, which need not be in the snapshot."""
        return self._table([server.size], [server.resources])[:, 0]

    def _table(
        self, common: Sequence[Sequence[float]] | Floats, others: Iterable[Mapping[str, float]]
    ) -> Floats:
        table = np.zeros((len(self.classes), len(common)))
        table[: len(COMMON)] = np.reshape(common, (-1, len(COMMON))).T
        for column, amounts in enumerate(others):
            for name, amount in amounts.items():
                table[self._row.get(name, -1), column] = amount
        return table
