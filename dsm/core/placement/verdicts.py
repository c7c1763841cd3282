"""Where a new server would go in a snapshot, and why."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import numpy as np

from dsm.core.model.records import Server
from dsm.core.model.resources import VCPU
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats
from dsm.core.placement import formulas, peaks
from dsm.core.placement.parameters import METERS, HostSettings, PlacementParameters
from dsm.core.reasons import Reason
from dsm.core.state import CloudState


class Verdict(msgspec.Struct, frozen=True):
    """The shares are as the host would be with the server, or as it is in paper mode."""

    host: str
    accepted: bool  # With reasons against it, it is the last resort.
    reasons: list[Reason]
    score: float
    cpu_share: float
    memory_share: float
    load: float
    measured: bool  # If not, it is judged by its allocations.

    @property
    def text(self) -> str:
        outcome = "refused" if not self.accepted else "last resort" if self.reasons else "fits"
        basis = "" if self.measured else " (no fresh sample: judged by its allocations)"
        return f"{outcome}{': ' if self.reasons else ''}{'; '.join(map(str, self.reasons))}{basis}"

    def to_dict(self) -> dict[str, Any]:
        codes = [reason.code for reason in self.reasons]
        return {**msgspec.to_builtins(self), "reasons": [*map(str, self.reasons)], "codes": codes}


def judge(snapshot: Snapshot, server: Server, **parameters: Any) -> list[Verdict]:
    """Every host's verdict on a server that has no host yet, the best first."""
    cloud = CloudState(snapshot)
    hosts, size = _hosts(cloud), cloud.demand(server)[:2, None]
    settings = _settings(cloud, server, PlacementParameters.parse(parameters))
    assessment = formulas.assess(hosts, size, _typical(hosts), settings)
    scores = assessment.scores.sum(axis=0)

    allowed = cloud.in_service & cloud.allowed(server, cloud.all_hosts)
    overload = np.where(allowed, assessment.overload, np.inf)
    accepted = overload <= 0
    eligible = allowed & ~assessment.lacks_memory & ~settings.strict
    accepted[formulas.last_resorts(overload, eligible, np.zeros_like(eligible), 1)] = True

    def verdict(host: int) -> Verdict:
        cpu_share, memory_share, load = assessment.shares[:, host].tolist()
        refusals = filter(None, [cloud.why_out_of_service(host), *cloud.refusals(server, host)])
        return Verdict(
            host=cloud.name(host),
            accepted=bool(accepted[host]),
            reasons=[*refusals, *assessment.reasons(host)],
            score=float(scores[host]),
            cpu_share=cpu_share,
            memory_share=memory_share,
            load=load,
            measured=not np.isnan(hosts.measured[:2, host]).any(),
        )

    preference = cloud.preference(server, cloud.all_hosts)
    ranking = np.lexsort((-scores, -preference, np.maximum(overload, 0), ~accepted))
    return [verdict(host) for host in ranking]


def room_within_limits(
    cloud: CloudState, servers: Iterable[Server], parameters: PlacementParameters
) -> Iterator[Floats]:
    """For each server, by limit and host, how many like it could be added within that limit."""
    hosts = _hosts(cloud)
    typical = _typical(hosts)
    for server in servers:
        size, settings = cloud.demand(server)[:2, None], _settings(cloud, server, parameters)
        settings = settings._replace(looks_ahead=np.array([True]))
        now, then = (formulas.assess(hosts, n * size, typical, settings) for n in (0, 1))
        yield np.floor(-now.excess / np.maximum(then.shares - now.shares, 1e-12)).clip(0)


def _settings(cloud: CloudState, server: Server, parameters: PlacementParameters) -> HostSettings:
    settings = HostSettings.of([parameters])
    return settings.without_cpu() if server.vcpus and not cloud.demand(server)[VCPU] else settings


def _typical(hosts: formulas.Hosts) -> Floats:
    return formulas.typical_use(hosts.capacity, hosts.measured, hosts.allocated - hosts.unseen)


def _hosts(cloud: CloudState) -> formulas.Hosts:
    snapshot, samples = cloud.snapshot, cloud.samples
    sizes = [(h.cpus, h.memory_mb, h.network_mbps or np.nan) for h in snapshot.hosts]
    capacity = np.array(sizes, float).reshape(-1, 3).T
    measured = np.full((len(METERS), len(sizes)), np.nan)
    measured[[0, 1, 3]] = samples.hosts_now / capacity
    if not samples.host_memory_is_measured:  # The scheduler has no guests' samples to go by.
        measured[formulas.MEMORY] = np.nan

    # Where servers are measured at all, a running one with no sample has only just been created.
    series = snapshot.server_use.cpu
    running = np.array([server.state in ("active", "building") for server in snapshot.servers])
    new = np.isnan(series).all(axis=1) & (series.shape[1] > 0) & running.astype(bool)
    demand = cloud.resources.demand[:2] * new
    unseen = np.array([snapshot.sum_by_host(row, samples.placement) for row in demand])
    allocated = (cloud.resources.capacity - cloud.free)[:2]
    peak = peaks.of_series(snapshot.host_use.cpu / capacity[0, :, None], snapshot.interval)
    return formulas.Hosts(capacity[:2], measured, allocated, unseen, np.zeros_like(unseen), peak)
