"""Where a server could ever run: its zone, traits, cell, aggregates and CPU."""

import collections
import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from dsm.core.model.records import Host, Server
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Indexes
from dsm.core.reasons import Reason, Rule


class _Constraint(NamedTuple):
    refusal: Reason
    hosts: set[int]
    forbids: bool = False  # Otherwise the server is bound to these hosts.


class Constraints:
    """Sets of hosts are intersected, so the work follows their size and not the cloud's."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._eligible: dict[tuple[object, ...], Indexes] = {}
        self._distinct: dict[bytes, Indexes] = {}
        self._with_features = functools.cache(self._find_features)
        self._origin = {h.name: (h.cell, h.aggregates, h.cpu_features) for h in snapshot.hosts}

    def eligible(self, server: Server) -> Indexes:
        """In order. Servers that have the same hosts share one array."""
        key = (
            server.zone,
            server.required_traits,
            server.forbidden_traits,
            server.member_of,
            server.forbidden_aggregates,
            self._origin.get(server.host or ""),
        )
        if (hosts := self._eligible.get(key)) is None:
            hosts = self._intersect(list(self._constraints(server)))
            hosts = self._eligible[key] = self._distinct.setdefault(hosts.tobytes(), hosts)
        return hosts

    def eligible_sets(self, servers: Iterable[Server]) -> list[Indexes]:
        """Each different set of hosts that some of the servers could run on."""
        return list({id(hosts): hosts for hosts in map(self.eligible, servers)}.values())

    def refusals(self, server: Server, host: int) -> list[Reason]:
        constraints = self._constraints(server)
        return [one.refusal for one in constraints if (host in one.hosts) == one.forbids]

    def hosts_with(self, kind: str, value: object) -> set[int]:
        return self._index.get((kind, value), set())

    def _constraints(self, server: Server) -> Iterator[_Constraint]:
        having = self.hosts_with
        if server.zone is not None:
            yield _Constraint(Rule.OUTSIDE_ZONE(zone=server.zone), having("zone", server.zone))
        for trait in sorted(server.required_traits):
            yield _Constraint(Rule.LACKS_TRAIT(trait=trait), having("trait", trait))
        for trait in sorted(server.forbidden_traits):
            yield _Constraint(Rule.FORBIDDEN_TRAIT(trait=trait), having("trait", trait), True)
        for names in server.member_of:
            hosts = set().union(*(having("aggregate", name) for name in names))
            yield _Constraint(Rule.OUTSIDE_AGGREGATE(aggregates=sorted(names)), hosts)
        for name in sorted(server.forbidden_aggregates):
            refusal = Rule.FORBIDDEN_AGGREGATE(aggregate=name)
            yield _Constraint(refusal, having("aggregate", name), True)
        if server.host is not None:
            cell, aggregates, features = self._origin[server.host]
            yield _Constraint(Rule.OTHER_CELL(), having("cell", cell))
            yield _Constraint(Rule.OTHER_AGGREGATES(), having("aggregates", aggregates))
            yield _Constraint(Rule.LACKS_CPU_FEATURES(), self._with_features(features))

    def _intersect(self, constraints: list[_Constraint]) -> Indexes:
        required = sorted((one.hosts for one in constraints if not one.forbids), key=len)
        hosts = set.intersection(*required or [set(range(len(self._snapshot.hosts)))])
        for one in constraints:
            if one.forbids:
                hosts = hosts - one.hosts
        return np.array(sorted(hosts), np.intp)

    def _find_features(self, wanted: frozenset[str]) -> set[int]:
        offers = {features for _, _, features in self._origin.values() if features >= wanted}
        return set().union(*(self.hosts_with("features", features) for features in offers))

    @functools.cached_property
    def _index(self) -> dict[tuple[str, object], set[int]]:
        index = collections.defaultdict(set)
        for number, host in enumerate(self._snapshot.hosts):
            for label in _labels(host):
                index[label].add(number)
        return index


def _labels(host: Host) -> Iterator[tuple[str, object]]:
    yield "zone", host.zone
    yield "cell", host.cell
    yield "aggregates", host.aggregates
    yield "features", host.cpu_features
    yield from (("trait", trait) for trait in host.traits)
    yield from (("aggregate", name) for name in host.aggregates | host.open_aggregates)
