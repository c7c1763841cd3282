"""Where a new server would go in a snapshot, and why."""

from typing import Any

import msgspec
import numpy as np

from dsm.core.model import usage
from dsm.core.model.records import Server
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats, Indexes, Mask
from dsm.core.placement import formulas, peaks
from dsm.core.placement.parameters import METERS, HostSettings, PlacementParameters
from dsm.core.rules import Rules

MAX_AGE_S = 300


class Verdict(msgspec.Struct, frozen=True):
    """The shares are as the host would be with the server, or as it is in paper mode."""

    host: str
    accepted: bool  # With reasons against it, it is the last resort.
    reasons: list[str]
    score: float
    cpu_share: float
    memory_share: float
    load: float
    measured: bool  # If not, it is judged by its allocations.

    @property
    def text(self) -> str:
        outcome = "refused" if not self.accepted else "last resort" if self.reasons else "fits"
        basis = "" if self.measured else " (no fresh sample: judged by its allocations)"
        return f"{outcome}{': ' if self.reasons else ''}{'; '.join(self.reasons)}{basis}"


def judge(snapshot: Snapshot, server: Server, **parameters: Any) -> list[Verdict]:
    """Every host's verdict on a server that has no host yet, the best first."""
    case = _Case(snapshot, server, PlacementParameters.parse(parameters))
    return [case.verdict(host) for host in case.ranking]


class _Case:
    def __init__(self, snapshot: Snapshot, server: Server, parameters: PlacementParameters) -> None:
        self.snapshot, self.server = snapshot, server
        self.rules = rules = Rules(snapshot)
        self.hosts = hosts = _hosts(snapshot, rules)
        settings = HostSettings.of([parameters])
        typical = formulas.typical_use(
            hosts.capacity, hosts.measured, hosts.allocated - hosts.unseen
        )
        size = np.array([[server.vcpus], [server.memory_mb]], float)
        self.assessment = assessment = formulas.assess(hosts, size, typical, settings)
        self.scores = assessment.scores.sum(axis=0)

        allowed = rules.in_service & rules.allows(server, rules.all_hosts)
        overload = np.where(allowed, assessment.overload, np.inf)
        self.accepted: Mask = overload <= 0
        eligible = allowed & ~assessment.lacks_memory & ~settings.strict
        self.accepted[formulas.last_resorts(overload, eligible, np.zeros_like(eligible), 1)] = True
        preference = rules.preference(server, rules.all_hosts)
        self.ranking: Indexes = np.lexsort(
            (-self.scores, -preference, np.maximum(overload, 0), ~self.accepted)
        )

    def verdict(self, host: int) -> Verdict:
        cpu_share, memory_share, load = self.assessment.shares[:, host].tolist()
        return Verdict(
            host=self.snapshot.hosts[host].name,
            accepted=bool(self.accepted[host]),
            reasons=[
                *self.rules.refusals(self.server, host),
                *map(str, self.assessment.reasons(host)),
            ],
            score=float(self.scores[host]),
            cpu_share=cpu_share,
            memory_share=memory_share,
            load=load,
            measured=not np.isnan(self.hosts.measured[:2, host]).any(),
        )


def _hosts(snapshot: Snapshot, rules: Rules) -> formulas.Hosts:
    def fresh(matrix: Floats) -> Floats:
        value, age = usage.latest(matrix)
        return np.where(age <= max(1, MAX_AGE_S / snapshot.interval), value, np.nan)

    sizes = [(h.cpus, h.memory_mb, h.network_mbps or np.nan) for h in snapshot.hosts]
    capacity = np.array(sizes, float).reshape(-1, 3).T
    measured = np.full((len(METERS), len(sizes)), np.nan)
    measured[[0, 1, 3]] = [fresh(matrix) for matrix in snapshot.host_use] / capacity

    # Where servers are measured at all, a running one with no sample has only just been created.
    series = snapshot.server_use.cpu
    running = np.array([server.state in ("active", "building") for server in snapshot.servers])
    new = np.isnan(series).all(axis=1) & (series.shape[1] > 0) & running.astype(bool)
    unseen = np.array([snapshot.sum_by_host(row * new) for row in rules.sizes[:2]])
    for server, host in rules.arrivals:
        unseen[:, host] += rules.sizes[:2, server]
    allocated = (rules.capacity - rules.free)[:2]
    peak = peaks.of_series(snapshot.host_use.cpu / capacity[0, :, None], snapshot.interval)
    return formulas.Hosts(capacity[:2], measured, allocated, unseen, np.zeros_like(unseen), peak)
