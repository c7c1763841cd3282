"""Change each container's size where it is, then move it if RAPD prefers another host."""

import collections
from collections.abc import Collection, Mapping

import numpy as np

from dsm.core.model.plan import Migrate, Plan, Resize
from dsm.core.model.resources import ROUNDING
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats
from dsm.core.placement import PlacementParameters
from dsm.core.reasons import Container, Reason
from dsm.core.search import choose_host
from dsm.core.state import CloudState
from dsm.core.strategies.containers.hosts import OVERLOAD, NodeLoads
from dsm.core.strategies.containers.parameters import ReschedulingParameters
from dsm.core.strategies.containers.sizes import STEPS_PER_UNIT, ContainerSizes
from dsm.core.strategies.migration.cooldown import Cooldowns


def reschedule(
    snapshot: Snapshot,
    requests: Mapping[str, tuple[float, float]],
    parameters: ReschedulingParameters,
    capped: Collection[str] = (),
) -> Plan:
    """Servers' sizes are what they count for now, and `requests` the CPUs and MB first asked for.

    The `capped` have a hard memory limit under their request, which only paper mode allows.
    """
    asked = np.array([requests[server.id] for server in snapshot.servers], float).reshape(-1, 2).T
    cloud = CloudState(snapshot)
    planner = _Rescheduling(cloud, ContainerSizes(snapshot, asked, parameters), parameters)
    planner.note_doubts()
    planner.resize_in_place(capped if parameters.mode == "safe" else ())
    planner.move()
    return cloud.plan


class _Rescheduling:
    def __init__(
        self, cloud: CloudState, sizes: ContainerSizes, parameters: ReschedulingParameters
    ) -> None:
        self._cloud, self._sizes, self._parameters = cloud, sizes, parameters
        self._servers = cloud.snapshot.servers
        self._loads = NodeLoads(cloud, sizes.use, PlacementParameters(mode=parameters.mode))
        self._resizes: dict[int, list[int]] = collections.defaultdict(list)  # A server's own.
        self._shrinks: dict[int, list[int]] = collections.defaultdict(list)  # A host's.
        self._cooling = Cooldowns(cloud.snapshot, parameters.rest_minutes).servers

    def note_doubts(self) -> None:
        sizes, note = self._sizes, self._cloud.plan.note
        for n, server in enumerate(self._servers):
            if server.state != "active":
                note(server.id, Container.CONTAINER_NOT_RUNNING(state=server.state))
            elif not sizes.is_measured[n]:
                note(server.id, Container.CONTAINER_UNMEASURED())
            elif doubts := [doubt for need in sizes.needs if (doubt := need.doubt(n))]:
                note(server.id, Container.CONTAINER_NOT_SHRUNK(why=doubts[0]))

    def resize_in_place(self, capped: Collection[str]) -> None:
        """Those that grow come last, and get as much as their host has left."""
        cloud, sizes = self._cloud, self._sizes
        grows = (sizes.wanted > sizes.now).sum(axis=0) > 0
        for n in grows.argsort(kind="stable").tolist():
            host, now = cloud.placement[n], sizes.now[:, n]
            room = np.maximum(cloud.free[:2, host], 0) + ROUNDING
            room = np.floor(room * STEPS_PER_UNIT) / STEPS_PER_UNIT
            size = np.minimum(sizes.wanted[:, n], now + room).round(6)
            if np.allclose(size, now) and self._servers[n].id not in capped:
                continue
            step = self._resize(n, size, self._shrinks[host] if grows[n] else [])
            self._resizes[n].append(step)
            if (size < now).any():
                self._shrinks[host].append(step)
            cloud.resize(n, size)

    def move(self) -> None:
        """Containers of the emptiest hosts choose first, so that those hosts end up empty."""
        cloud = self._cloud
        for n in self._loads.fullness()[cloud.placement].argsort(kind="stable").tolist():
            if self._sizes.is_measured[n] and cloud.samples.host_is_measured[cloud.placement[n]]:
                with cloud.trial() as trial:
                    if self._try_move(n):
                        trial.commit()

    def _try_move(self, n: int) -> bool:
        cloud, server, wanted = self._cloud, self._servers[n], self._sizes.wanted[:, n]
        is_cramped = not np.allclose(wanted, cloud.demand(server)[:2])
        cloud.resize(n, wanted)
        host, reason = self._better_host(n, is_cramped)
        if host is None:
            if is_cramped:
                why = Container.NO_NODE_HAS_ROOM(cpus=float(wanted[0]), memory_mb=float(wanted[1]))
                cloud.plan.note(server.id, why)
            return False
        if obstacle := cloud.why_fixed(server) or self._why_wait(n):
            cloud.plan.note(server.id, Container.CONTAINER_NOT_MOVED(why=obstacle))
            return False
        step = Migrate(
            server=server.id,
            source=cloud.name(cloud.placement[n]),
            destination=cloud.name(host),
            after=self._resizes[n] + self._shrinks[host],
            reason=reason,
        )
        cloud.apply(step)
        if is_cramped:
            self._resize(n, wanted, [step.id])
        return True

    def _better_host(self, n: int, is_cramped: bool) -> tuple[int | None, Reason]:
        cloud, home = self._cloud, self._cloud.placement[n]
        verdict, fullness = self._loads.assess(n), self._loads.fullness()
        scores = verdict.scores.sum(axis=0)
        fits = cloud.in_service & cloud.samples.host_is_measured & (verdict.overload <= 0)
        if is_cramped:
            reason = Container.NODE_CRAMPED()
        elif verdict.overload[home] > OVERLOAD:
            reason = Container.NODE_BUSY(why=next(verdict.reasons(home)))
        else:
            # Only ever towards a fuller host, so that no two hosts trade containers for good.
            fits &= (scores > scores[home]) & (fullness >= fullness[home]) & self._sizes.is_known[n]
            reason = Container.NODE_PREFERRED()
        return choose_host(cloud, self._servers[n], np.flatnonzero(fits), (-scores).take), reason

    def _why_wait(self, n: int) -> Reason | None:
        if self._servers[n].id in self._cooling:
            return Container.CONTAINER_COOLDOWN()
        if len(self._cloud.plan.of(Migrate)) >= self._parameters.max_migrations:
            return Container.ROUND_FULL()
        return None

    def _resize(self, n: int, size: Floats, after: list[int]) -> int:
        sizes, server = self._sizes, self._servers[n].id
        if np.allclose(size, sizes.now[:, n]):
            reason = Container.HARD_LIMIT_LOWERED()
        elif (sizes.presses[:, n] & (size > sizes.now[:, n])).any():
            reason = Container.CONTAINER_PRESSES()
        else:
            cpu, memory = (float(need.peak[n]) for need in sizes.needs)
            reason = Container.CONTAINER_PEAKS(cpus=cpu, memory_mb=memory)
        vcpus, memory_mb = size.tolist()
        return self._cloud.apply(
            Resize(server=server, vcpus=vcpus, memory_mb=memory_mb, after=[*after], reason=reason)
        )
