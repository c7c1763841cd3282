"""The cloud as it will be once the steps planned so far have run."""

import numpy as np

from dsm.core.migration.load import CPU, Load
from dsm.core.migration.parameters import BalanceParameters
from dsm.core.migration.policy import POLICIES
from dsm.core.plan import Migrate, Park, Plan, Wake
from dsm.core.rules import Rules
from dsm.core.snapshot import Snapshot
from dsm.core.usage import Indexes, Mask


class Projection:
    def __init__(self, snapshot: Snapshot, parameters: BalanceParameters) -> None:
        self.snapshot, self.parameters = snapshot, parameters
        self.policy = POLICIES[parameters.mode]
        self.plan = Plan()
        self.rules = Rules(snapshot)
        self.load = Load(snapshot, parameters, self.policy)
        self.random = np.random.default_rng(parameters.seed)
        self.moves_left = parameters.max_migrations

        self.awake = self.rules.in_service.copy()
        self.receives = self.awake & self.load.host_is_measured
        # Hosts that are busy with a move or a wake, now or in this plan, are not drained.
        self.settled: Mask = np.array([not self._is_recent(h.changed) for h in snapshot.hosts], bool)
        self.residents: list[list[int]] = [[] for _ in snapshot.hosts]
        for server, host in enumerate(snapshot.placement.tolist()):
            if host >= 0:
                self.residents[host].append(server)
        for server, host in self.rules.arrivals:
            self.settled[host] = False
            if (source := snapshot.placement[server]) >= 0:
                self.receives[source] = False
        self._rested_after = {
            move.server: move.status for move in snapshot.migrations if self._is_recent(move.time)
        }
        self._steps_on: dict[int, list[int]] = {}  # A host's wake, or the moves off it.
        self._wakes: dict[int, int] = {}

    def why_stays(self, server: int) -> str | None:
        """Why the server is not moved now, whatever its load."""
        record = self.snapshot.servers[server]
        if reason := self.rules.why_fixed(record):
            return reason
        if status := self._rested_after.get(record.id):
            return f"it rests after a {status} migration"
        return None if self.load.server_is_measured[CPU, server] else "it has no fresh CPU sample"

    def is_over(self, host: int, margin: float) -> bool:
        hosts = np.array([host])
        return bool(self.load.pressure(self.load.hosts[..., hosts], hosts, margin)[0] > 1)

    def pressures(self, hosts: Indexes, margin: float) -> np.ndarray:
        return self.load.pressure(self.load.hosts.take(hosts, axis=2), hosts, margin)

    def reserve(self, server: int, host: int) -> None:
        self.rules.claim(self.snapshot.servers[server], host)
        self.load.hosts[..., host] += self.load.servers[..., server]

    def release(self, server: int, host: int) -> None:
        self.rules.unclaim(self.snapshot.servers[server], host)
        self.load.hosts[..., host] = np.maximum(
            self.load.hosts[..., host] - self.load.servers[..., server], 0
        )

    def migrate(self, server: int, destination: int, reason: str) -> None:
        """Plan the move of a server for which the destination is already reserved."""
        source, hosts = self.snapshot.placement[server], self.snapshot.hosts
        step = Migrate(
            server=self.snapshot.servers[server].id,
            source=hosts[source].name,
            destination=hosts[destination].name,
            after=[self._wakes[destination]] if destination in self._wakes else [],
            reason=reason,
        )
        self._steps_on.setdefault(source, []).append(self.plan.add(step))
        self.load.hosts[..., source] = self.load.without(source, np.array([server]))[..., 0]
        self.residents[source].remove(server)
        self.settled[destination] = False
        self.moves_left -= 1

    def park(self, host: int, reason: str) -> None:
        name = self.snapshot.hosts[host].name
        self.plan.add(Park(host=name, after=self._steps_on.get(host, []), reason=reason))
        self.awake[host] = self.receives[host] = False

    def wake(self, host: int, reason: str) -> None:
        self._wakes[host] = self.plan.add(Wake(host=self.snapshot.hosts[host].name, reason=reason))
        self.awake[host] = True
        self.receives[host] = not self.residents[host]
        self.settled[host] = False

    def note(self, host: int, text: str) -> None:
        self.plan.note(self.snapshot.hosts[host].name, text)

    def _is_recent(self, moment) -> bool:
        return moment is not None and self.snapshot.age(moment) < 60 * self.parameters.rest_minutes
