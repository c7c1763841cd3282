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
from dsm.core.placement.ledger import Sighting
from dsm.core.placement.policy import Policy
from dsm_nova import overrides
from dsm_nova.request import Request
from dsm_nova.roster import Roster

_amounts = operator.attrgetter("vcpus_total", "total_usable_ram_mb", "vcpus_used", "free_ram_mb")


def judgeable(hosts: list[Any]) -> list[Any]:
    """A bare-metal node holds one server, whole, and Nova gives it no size."""
    return [
        host
        for host in hosts
        if host.hypervisor_type != "ironic" and host.vcpus_total and host.total_usable_ram_mb
    ]


class Round:
    """The candidates of a request as arrays, and what DSM makes of them."""

    assessment: formulas.Assessment
    spared: Mask  # Past a limit, but passed by the filters in case they are needed.
    penalty: Floats

    def __init__(
        self, hosts: list[Any], spec: Any, policy: Policy, roster: Roster, now: float
    ) -> None:
        self.hosts, self.spec, self.opened_at = hosts, weakref.ref(spec), now
        self.request = request = Request(spec)
        self.growth = request.growth(hosts)
        self.settings = overrides.settings_for(policy, hosts, request.flavor)
        if request.uses_huge_pages:
            self.settings = self.settings.without_limit(formulas.MEMORY)

        flat = itertools.chain.from_iterable(map(_amounts, hosts))
        amounts = np.fromiter(flat, float, 4 * len(hosts)).reshape(-1, 4).T.copy()
        amounts[3] = amounts[1] - amounts[3]
        columns = roster.columns(hosts)
        self.seen = Sighting(columns, amounts[:2], amounts[2:], *roster.measure(columns, now))
        self._servers = [host.num_instances for host in hosts]

        self.favourite: int | None = None
        self.version = -1
        self.plugins: set[type] = set()
        self._listed: tuple[Sequence[Any], Indexes] = hosts, np.arange(len(hosts))

    def news(self, which: Indexes) -> tuple[Floats, Floats]:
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

    def favourites_of(self, rivals: list["Round"]) -> list[tuple[int, Request]]:
        """Which of this round's hosts other requests are about to claim."""
        return [
            (int(host), rival.request)
            for rival in rivals
            if rival.favourite is not None
            for host in np.flatnonzero(self.seen.columns == rival.seen.columns[rival.favourite])
        ]

    def total(self, servers: list[tuple[int, Request]]) -> Floats:
        sizes = np.zeros((2, len(self.hosts)))
        for host, request in servers:
            sizes[:, host] += request.size
        return sizes

    def chosen(self) -> int | None:
        """The host that Nova took. It tells no plug-in, but adds the server to the host's state."""
        favourite = self.favourite
        if favourite is not None and self.hosts[favourite].num_instances > self._servers[favourite]:
            return favourite
        servers = [host.num_instances for host in self.hosts]
        if servers == self._servers:
            return None
        return int(np.subtract(servers, self._servers).argmax())
