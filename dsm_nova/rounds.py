"""One run of Nova's filters and weighers, for one server."""

import itertools
import operator
import weakref
from collections.abc import Sequence
from datetime import datetime, timezone
from typing import Any

import numpy as np

from dsm.core.model.usage import Floats, Indexes, Mask
from dsm.core.placement import formulas
from dsm.core.placement.parameters import PlacementParameters
from dsm_nova import overrides
from dsm_nova.hosts import KnownHosts
from dsm_nova.request import Request

_AMOUNTS = "vcpus_total", "total_usable_ram_mb", "vcpus_used", "free_ram_mb", "failed_builds"
_amounts = operator.attrgetter(*_AMOUNTS)


def judgeable(hosts: list[Any]) -> list[Any]:
    """A bare-metal node holds one server, whole, and Nova gives it no size."""
    return [host for host in hosts if host.hypervisor_type != "ironic" and host.total_usable_ram_mb]


class Round:
    """The candidates of a request as arrays, and what DSM makes of them."""

    assessment: formulas.Assessment
    spared: Mask  # Past a limit, but passed by the filters in case they are needed.
    penalty: Floats

    def __init__(
        self,
        hosts: list[Any],
        spec: Any,
        parameters: PlacementParameters,
        known: KnownHosts,
        now: float,
    ) -> None:
        self.hosts, self.spec, self.opened_at = hosts, weakref.ref(spec), now
        self.request = request = Request(spec)
        self.growth = request.growth(hosts)
        self.settings = overrides.settings_for(parameters, hosts, request.flavor)
        if request.uses_huge_pages:
            self.settings = self.settings.without_limit(formulas.MEMORY)
        if request.is_pinned:
            self.settings = self.settings.without_cpu()

        flat = itertools.chain.from_iterable(map(_amounts, hosts))
        by_host = np.fromiter(flat, float, len(_AMOUNTS) * len(hosts))
        amounts = by_host.reshape(len(hosts), -1).T.copy()
        capacity, allocated, self._failing = amounts[:2], amounts[2:4], amounts[4] > 0
        columns = known.columns(hosts)
        self._cells, pinned = known.topologies.read(hosts, columns, capacity[0])
        # Nova counts pinned vCPUs as used, but not dedicated CPUs in the total, which may be 0.
        allocated[0] = np.maximum(allocated[0] - pinned, 0) * (capacity[0] > 0)
        allocated[1] = capacity[1] - allocated[1]
        np.maximum(capacity[0], 1, out=capacity[0])
        self.seen = known.observe(columns, capacity, allocated, now)
        self._servers = [host.num_instances for host in hosts]

        self.chosen: int | None = None
        self.version = -1
        self.plugins: set[type] = set()
        self._listed: tuple[Sequence[Any], Indexes] = hosts, np.arange(len(hosts))

    def spare(self, wanted: int) -> None:
        """Let `wanted` hosts pass in each cell, since Nova retries a build only within one."""
        overload, self.spared = self.assessment.overload, np.zeros(len(self.hosts), bool)
        eligible = ~self.settings.strict | self.request.leaves_a_host
        eligible = eligible & ~self.assessment.lacks_memory
        working = np.bincount(self._cells, (overload <= 0) & ~self._failing)
        for cell in (working < wanted).nonzero()[0]:
            inside = np.flatnonzero(self._cells == cell)
            facts = overload[inside], eligible[inside], self._failing[inside]
            self.spared[inside[formulas.last_resorts(*facts, wanted)]] = True

    def has_room(self) -> bool:
        return bool(((self.assessment.overload <= 0) & ~self._failing).any())

    def host_updates(self, which: Indexes) -> tuple[Floats, Floats]:
        """When Nova last changed these hosts, and what share of their servers it is building."""
        wall, hosts = datetime.now(timezone.utc), [self.hosts[n] for n in which]
        ages_s = np.array([(wall - (host.updated or wall)).total_seconds() for host in hosts])
        building = [host.num_io_ops / max(host.num_instances, host.num_io_ops, 1) for host in hosts]
        return self.opened_at - ages_s, np.array(building)

    def name(self, host: int) -> str:
        basis = " (by its allocations)" if np.isnan(self.seen.measured[:2, host]).any() else ""
        return f"{self.hosts[host].host}{basis}"

    def positions(self, hosts: Sequence[Any]) -> Indexes:
        """Where each of `hosts` is in this round's arrays, or -1."""
        if hosts != self._listed[0]:
            position = dict(zip(self.hosts, itertools.count()))
            found = map(position.get, hosts, itertools.repeat(-1))
            self._listed = hosts, np.fromiter(found, np.intp, len(hosts))
        return self._listed[1]

    def narrow(self, keep: Mask) -> list[Any]:
        """Those to keep of the hosts whose positions were last asked for."""
        hosts, positions = self._listed
        kept = list(itertools.compress(hosts, keep.tolist()))
        self._listed = kept, positions[keep]
        return kept

    def choices_of(self, concurrent: list["Round"]) -> list[tuple[int, Request]]:
        """Which of this round's hosts other requests are about to claim."""
        return [
            (int(host), other.request)
            for other in concurrent
            if other.chosen is not None
            for host in np.flatnonzero(self.seen.columns == other.seen.columns[other.chosen])
        ]

    def total(self, servers: list[tuple[int, Request]]) -> Floats:
        sizes = np.zeros((2, len(self.hosts)))
        for host, request in servers:
            sizes[:, host] += request.size
        return sizes

    def claimed(self) -> int | None:
        """The host that Nova took. It tells no plug-in, but adds the server to the host's state."""
        chosen = self.chosen
        if chosen is not None and self.hosts[chosen].num_instances > self._servers[chosen]:
            return chosen
        servers = [host.num_instances for host in self.hosts]
        if servers == self._servers:
            return None
        return int(np.subtract(servers, self._servers).argmax())
