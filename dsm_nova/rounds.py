"""One run of Nova's filters and weighers, for one server."""

import itertools
import operator
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from dsm.core.placement import formulas
from dsm.core.placement.policy import Policy
from dsm.core.usage import Floats, Indexes, Mask
from dsm_nova import overrides, request

_AMOUNTS = (
    "vcpus_total",
    "total_usable_ram_mb",
    "vcpus_used",
    "free_ram_mb",
    "num_io_ops",
    "num_instances",
)
_amounts = operator.attrgetter(*_AMOUNTS)


def can_judge(host: Any) -> bool:
    """A bare-metal node holds one server, whole, and Nova gives it no size."""
    return host.hypervisor_type != "ironic" and host.vcpus_total > 0 < host.total_usable_ram_mb


class Round:
    """The candidates of a request as arrays, and what DSM makes of them."""

    measured: Floats
    assessment: formulas.Assessment
    spared: Mask  # Past a limit, but passed by the filters in case they are needed.
    crowding: Floats  # How far past a limit the other workers may be taking each host.

    def __init__(self, hosts: list[Any], spec: Any, policy: Policy, now: float) -> None:
        self.hosts, self.spec, self.opened_at = hosts, weakref.ref(spec), now
        self.size, self.instances = request.size(spec), request.instances(spec)
        self.growth = request.growth(spec, hosts)
        self.settings = overrides.settings_for(policy, hosts, spec.flavor)
        if request.uses_huge_pages(spec):
            # Their pool is set aside, and Nova's NUMA filter accounts for it to the page.
            self.growth[formulas.MEMORY] = 0
            self.settings = self.settings.without_limit(formulas.MEMORY)

        flat = itertools.chain.from_iterable(map(_amounts, hosts))
        amounts = np.fromiter(flat, float, len(hosts) * len(_AMOUNTS)).reshape(len(hosts), -1).T
        cpus, memory_mb, vcpus, free_mb, busy_servers, servers = amounts
        self.capacity = np.array([cpus, memory_mb])
        self.shown = np.array([vcpus, memory_mb - free_mb])
        self.building = np.minimum(busy_servers / np.maximum(servers, 1), 1)
        self._servers = [host.num_instances for host in hosts]

        self.columns: Indexes = np.empty(0, np.intp)  # In the ledger.
        self.favourite: int | None = None
        self.version = -1
        self.plugins: set[type] = set()
        self._listed: tuple[Sequence[Any], Indexes] = hosts, np.arange(len(hosts))
        self._position: dict[Any, int] = {}

    def name(self, host: int) -> str:
        basis = " (by its allocations)" if np.isnan(self.measured[:2, host]).any() else ""
        return f"{self.hosts[host].host}{basis}"

    def positions(self, hosts: Sequence[Any]) -> Indexes:
        """Where each of `hosts` is in this round's arrays, or -1."""
        if hosts != self._listed[0]:
            self._position = self._position or dict(zip(self.hosts, itertools.count()))
            found = map(self._position.get, hosts, itertools.repeat(-1))
            self._listed = hosts, np.fromiter(found, np.intp, len(hosts))
        return self._listed[1]

    def chosen(self) -> int | None:
        """The host that Nova took. It tells no plug-in, but adds the server to the host's state."""
        favourite = self.favourite
        if favourite is not None and self.hosts[favourite].num_instances > self._servers[favourite]:
            return favourite
        servers = [host.num_instances for host in self.hosts]
        if servers == self._servers:
            return None
        return int(np.subtract(servers, self._servers).argmax())
