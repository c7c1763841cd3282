"""The cloud as it will be once the steps planned so far have run."""

import collections
import functools

import numpy as np

from dsm.core.migration.limits import Limits
from dsm.core.migration.load import CPU, LEVEL, MEMORY, Load
from dsm.core.migration.parameters import BalanceParameters
from dsm.core.migration.policy import POLICIES
from dsm.core.migration.rests import Rests
from dsm.core.model.plan import Migrate, Park, Plan, Wake
from dsm.core.model.snapshot import NO_HOST, Snapshot
from dsm.core.model.usage import Floats, Indexes
from dsm.core.rules import Rules


class Projection:
    """Hosts and servers go by their index in the snapshot."""

    def __init__(self, snapshot: Snapshot, parameters: BalanceParameters) -> None:
        self.snapshot, self.parameters = snapshot, parameters
        self.policy = POLICIES[parameters.mode]
        self.rules = Rules(snapshot)
        self.load = Load(snapshot, self.policy.doubt)
        self.limits = Limits(snapshot.hosts, parameters, self.policy)
        self.rests = Rests(snapshot, parameters.rest_minutes)
        self.random = np.random.default_rng(parameters.seed)
        self.plan = Plan()
        self.moves_left = parameters.max_migrations

        self.awake = self.rules.in_service.copy()
        self.receives = self.awake & self.load.host_is_measured
        # A host that was woken lately, is hot, or awaits a server is not one to drain.
        self.settled = ~self.rests.hosts
        self.residents: list[list[int]] = [[] for _ in snapshot.hosts]
        for server, host in enumerate(snapshot.placement.tolist()):
            if host != NO_HOST:
                self.residents[host].append(server)
        for move in snapshot.migrations:
            if move.status == "running":
                self._exclude_ends_of(move.source, move.destination)
        self.receives[self.rests.destinations] = False
        self._wakes: dict[int, int] = {}
        self.departures: dict[int, list[int]] = collections.defaultdict(list)

    def why_stays(self, server: int) -> str | None:
        """Why the server is not moved now, whatever the load."""
        record = self.snapshot.servers[server]
        if reason := self.rules.why_fixed(record):
            return reason
        if self.rules.is_tied(record):
            return "its affinity group is there"
        if status := self.rests.servers.get(record.id):
            return f"it rests after a {status} migration"
        return None if self.load.server_is_measured[CPU, server] else "it has no fresh CPU sample"

    @functools.cached_property
    def prices(self) -> Floats:
        """What it costs to move each server, in the overload that would be worth it."""
        servers, policy = self.snapshot.servers, self.policy
        copied_mb = np.array([s.memory_mb + 1024 * s.copied_disk_gb for s in servers], float)
        host_mb = self.limits.sizes[MEMORY, self.snapshot.placement]
        return policy.move_price + policy.copy_price * copied_mb / host_mb

    def pressure(self, hosts: Indexes, margin: float = 0) -> Floats:
        return self.limits.pressure(self.load.of(hosts), hosts, margin)

    def describe(self, host: int) -> str:
        """The forecast of the host's fullest resource, as in "93% CPU"."""
        shares = self.load.hosts[LEVEL, :, host] / self.limits.sizes[:, host]
        fullest = (shares / self.limits.thresholds).argmax()
        return f"{shares[fullest]:.0%} {('CPU', 'memory', 'network')[fullest]}"

    def name(self, host: int) -> str:
        return self.snapshot.hosts[host].name

    def wakeable(self) -> Indexes:
        """The parked hosts, those that do most for a watt first."""
        return self._parked[~self.awake[self._parked]]

    def reserve(self, server: int, host: int) -> None:
        self.rules.claim(self.snapshot.servers[server], host)
        self.load.add(server, host)

    def release(self, server: int, host: int) -> None:
        self.rules.unclaim(self.snapshot.servers[server], host)
        self.load.undo_add(server, host)

    def migrate(self, server: int, destination: int, reason: str) -> None:
        """Plan the move of a server for which the destination is already reserved."""
        source = int(self.snapshot.placement[server])
        step = Migrate(
            server=self.snapshot.servers[server].id,
            source=self.name(source),
            destination=self.name(destination),
            after=[self._wakes[destination]] if destination in self._wakes else [],
            reason=reason,
        )
        self.departures[source].append(self.plan.add(step))
        self.load.remove(server, source)
        self.residents[source].remove(server)
        self.settled[destination] = False
        self.moves_left -= 1

    def park(self, host: int, reason: str) -> None:
        self.plan.add(Park(host=self.name(host), after=self.departures[host], reason=reason))
        self.awake[host] = self.receives[host] = False

    def wake(self, host: int, reason: str) -> None:
        self._wakes[host] = self.plan.add(Wake(host=self.name(host), reason=reason))
        self.awake[host], self.settled[host] = True, False
        # A host that was switched off has no samples, but an empty one has no load either.
        self.receives[host] = self.load.host_is_measured[host] or not self.residents[host]

    @functools.cached_property
    def _parked(self) -> Indexes:
        watts_per_core = {
            index: host.watts[-1] / host.cpus
            for index, host in enumerate(self.snapshot.hosts)
            if host.parked and not (host.enabled or host.excluded) and (host.up or host.powered_off)
        }
        return np.array(sorted(watts_per_core, key=watts_per_core.__getitem__), np.intp)

    def _exclude_ends_of(self, source: str | None, destination: str | None) -> None:
        """The forecast counts a running move as done, but it may yet fail."""
        index = self.snapshot.host_index
        if source in index:
            self.receives[index[source]] = False
        if destination in index:
            self.settled[index[destination]] = False
