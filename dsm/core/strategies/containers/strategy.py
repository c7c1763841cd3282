"""Change each container's limits where it is, then move it if RAPD prefers another host."""

import collections
import dataclasses
from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from dsm.core.model.plan import Migrate, Plan, Resize
from dsm.core.model.records import Server
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats
from dsm.core.placement import PlacementParameters
from dsm.core.rules import ROUNDING, Rules
from dsm.core.strategies.containers.hosts import OVERLOAD, Loads
from dsm.core.strategies.containers.limits import STEPS_PER_UNIT, Limits
from dsm.core.strategies.containers.parameters import ReschedulingParameters
from dsm.core.strategies.rightsize.advice import describe


def reschedule(
    snapshot: Snapshot,
    requests: Mapping[str, tuple[float, float]],
    parameters: ReschedulingParameters,
) -> Plan:
    """Servers' sizes are their limits now, and `requests` the CPUs and MB first asked for."""
    asked = np.array([requests[server.id] for server in snapshot.servers], float).reshape(-1, 2).T
    round_ = _Round(snapshot, Limits(snapshot, asked, parameters), parameters)
    round_.note_doubts()
    round_.move(round_.resize_in_place())
    return round_.plan


class _Round:
    def __init__(
        self, snapshot: Snapshot, limits: Limits, parameters: ReschedulingParameters
    ) -> None:
        self.plan = Plan()
        self._snapshot, self._limits, self._parameters = snapshot, limits, parameters
        self._loads = Loads(snapshot, limits.use, PlacementParameters(mode=parameters.mode))
        self._resizes: dict[str, list[int]] = collections.defaultdict(list)  # A server's own.
        self._shrinks: dict[int, list[int]] = collections.defaultdict(list)  # A host's.
        rest_s = 60 * parameters.rest_minutes
        self._resting = {m.server for m in snapshot.migrations if snapshot.age(m.time) < rest_s}

    def note_doubts(self) -> None:
        limits = self._limits
        for n, server in enumerate(self._snapshot.servers):
            if server.state != "active":
                self.plan.note(server.id, f"Left alone: it is {server.state}.")
            elif not limits.is_measured[n]:
                self.plan.note(server.id, "Left alone: it has no fresh sample.")
            elif doubts := [need.doubt(n) for need in limits.needs if not need.is_known[n]]:
                self.plan.note(server.id, f"Not shrunk: {doubts[0]}.")

    def resize_in_place(self) -> Snapshot:
        """Those that grow come last, and get as much as their host has left."""
        snapshot, limits = self._snapshot, self._limits
        free, servers = Rules(snapshot).free[:2], list(snapshot.servers)
        grows = (limits.wanted > limits.now).sum(axis=0) > 0
        for n in grows.argsort(kind="stable"):
            host, now = snapshot.placement[n], limits.now[:, n]
            room = np.maximum(free[:, host], 0) + ROUNDING
            room = np.floor(room * STEPS_PER_UNIT) / STEPS_PER_UNIT
            size = np.minimum(limits.wanted[:, n], now + room).round(6)
            if not np.allclose(size, now):
                step = self._resize(n, size, self._shrinks[host] if grows[n] else [])
                self._resizes[servers[n].id].append(step)
                if (size < now).any():
                    self._shrinks[host].append(step)
                free[:, host] -= size - now
                servers[n] = _sized(servers[n], size)
        return dataclasses.replace(snapshot, servers=servers)

    def move(self, snapshot: Snapshot) -> None:
        """Containers of the emptiest hosts choose first, so that those hosts end up empty."""
        rules, limits, loads = Rules(snapshot), self._limits, self._loads
        for n in loads.fullness[snapshot.placement].argsort(kind="stable"):
            server, home = snapshot.servers[n], snapshot.placement[n]
            if not (limits.is_measured[n] and loads.is_measured[home]):
                continue
            whole = _sized(server, limits.wanted[:, n])
            is_cramped = not np.allclose(whole.size, server.size)
            choice = self._better_host(n, whole, is_cramped, rules)
            if choice is None:
                if is_cramped:
                    self.plan.note(server.id, f"No node has room for {describe(*whole.size[:2])}.")
            elif obstacle := rules.why_fixed(server) or self._why_wait(server):
                self.plan.note(server.id, f"Not moved: {obstacle}.")
            else:
                host, reason = choice
                step = Migrate(
                    server=server.id,
                    source=snapshot.hosts[home].name,
                    destination=snapshot.hosts[host].name,
                    after=self._resizes[server.id] + self._shrinks[host],
                    reason=reason,
                )
                self.plan.add(step)
                rules.claim(whole, host)
                loads.move(limits.use[:, n], home, host)
                if is_cramped:
                    self._resize(n, limits.wanted[:, n], [step.id])

    def _better_host(
        self, n: int, server: Server, is_cramped: bool, rules: Rules
    ) -> tuple[int, str] | None:
        loads, home = self._loads, self._snapshot.placement[n]
        verdict = loads.assess(self._limits.use[:, n], home)
        scores = verdict.scores.sum(axis=0)
        fits = rules.in_service & rules.allows(server, rules.all_hosts)
        fits &= loads.is_measured & (verdict.overload <= 0)
        if is_cramped:
            reason = "Its node has no room to raise its limits."
        elif verdict.overload[home] > OVERLOAD:
            reason = f"Its node is too busy: {next(verdict.reasons(home))}."
        else:
            # Only ever towards a fuller host, so that no two hosts trade containers for good.
            fits &= (scores > scores[home]) & (loads.fullness >= loads.fullness[home])
            fits &= self._limits.is_known[n]
            reason = "RAPD packs it there at its measured size."
        return (int(np.where(fits, scores, -np.inf).argmax()), reason) if fits.any() else None

    def _why_wait(self, server: Server) -> str | None:
        if server.id in self._resting:
            return "it is resting after a move, or a try at one"
        if len(self.plan.of(Migrate)) >= self._parameters.max_migrations:
            return "this round has reached max_migrations"
        return None

    def _resize(self, n: int, size: Floats, after: list[int]) -> int:
        limits = self._limits
        if (limits.presses[:, n] & (size > limits.now[:, n])).any():
            reason = "It presses on its limits."
        else:
            cpu, memory = (need.peak[n] for need in limits.needs)
            reason = f"Its peaks were {cpu:.2f} CPUs and {memory:,.0f} MB."
        vcpus, memory_mb = size.tolist()
        server = self._snapshot.servers[n].id
        return self.plan.add(
            Resize(server=server, vcpus=vcpus, memory_mb=memory_mb, after=[*after], reason=reason)
        )


def _sized(server: Server, size: Floats) -> Server:
    return replace(server, vcpus=float(size[0]), memory_mb=float(size[1]))
