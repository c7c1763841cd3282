"""What a cloud's places would go through: the loss of hosts, and the growth of their load."""

from collections.abc import Iterable, Iterator

import numpy as np
from msgspec import Struct

from dsm.core.capacity import Places
from dsm.core.errors import InvalidInput
from dsm.core.headroom import restart
from dsm.core.load.moments import DAY_S
from dsm.core.load.samples import CPU, MEMORY
from dsm.core.model.records import Server
from dsm.core.model.snapshot import NO_HOST
from dsm.core.model.usage import Floats, Mask
from dsm.core.placement import PlacementParameters
from dsm.core.reasons import Reason, Room
from dsm.core.search import why_no_host
from dsm.core.state import CloudState

LEAST_DAYS, MOST_DAYS = 6, 28  # Of history, for a trend.
# The standard errors that a trend must clear. A week that begins with its weekend reaches 3.
SIGNIFICANCE = 4


class Stranded(Struct):
    server: str
    host: str
    reason: Reason


class Heat(Struct):
    """The shares in use of a place's hosts taken together. None if it has no measured host."""

    place: str
    cpu_before: float | None
    cpu_after: float | None
    memory_before: float | None
    memory_after: float | None


class Loss(Struct):
    hosts: list[str]
    restarted: int
    woken: list[str]
    stranded: list[Stranded]
    heat: list[Heat]


class Growth(Struct):
    place: str
    resource: str
    per_day: float  # As a share of today's peak.
    days_left: float  # Until its use reaches the limit, or all of it is allocated.


def hosts_named(cloud: CloudState, places: Places, names: Iterable[str]) -> Mask:
    """Each name is a host's, a zone's or an aggregate's. `zone NAME` tells them apart."""
    chosen = np.zeros(len(cloud.all_hosts), bool)
    for name in names:
        found = [places[k] for k in (name, f"zone {name}", f"aggregate {name}") if k in places]
        if name in cloud.snapshot.host_index:
            found = [cloud.all_hosts == cloud.snapshot.host_index[name]]
        if not found:
            raise InvalidInput(f"The cloud has no host, zone or aggregate {name!r}.")
        if (found[0] != found[-1]).any():
            raise InvalidInput(f"A zone and an aggregate are named {name!r}. Give 'zone {name}'.")
        chosen |= found[0]
    return chosen


def lose(cloud: CloudState, places: Places, lost: Mask) -> Loss:
    """Restart the lost hosts' servers as the N+1 check does, with no other server moved."""
    snapshot, before = cloud.snapshot, cloud.use()
    servers = [server for host in np.flatnonzero(lost) for server in cloud.residents[host]]
    awake, parked = (np.flatnonzero(hosts & ~lost) for hosts in (cloud.in_service, cloud.wakeable))
    stranded, used = [], _use_of(cloud, servers)
    with cloud.trial():
        for server, host in restart(cloud, servers, awake, parked.tolist()):
            if host is None:
                record = snapshot.servers[server]
                why = why_no_host(cloud, record, np.union1d(awake, parked)) or Room.NOT_AS_A_GROUP()
                stranded.append(Stranded(record.id, str(record.host), why))
        where = cloud.placement[servers]
    woken = np.isin(cloud.all_hosts, where) & cloud.wakeable
    after = np.where(woken, 0, before) + [snapshot.sum_by_host(row, where) for row in used]

    sizes, heat = _sizes(cloud), []
    for place, hosts in places.items():
        was, will = hosts & cloud.in_service, hosts & (cloud.in_service | woken) & ~lost
        shares = (
            _share(use[meter, serving], sizes[meter, serving])
            for meter in (CPU, MEMORY)
            for use, serving in ((before, was), (after, will))
        )
        heat.append(Heat(place, *shares))
    gone, awoken = (
        [cloud.name(h) for h in np.flatnonzero(some).tolist()] for some in (lost, woken)
    )
    return Loss(gone, int((where != NO_HOST).sum()), awoken, stranded, heat)


def find_growth(cloud: CloudState, places: Places, limits: PlacementParameters) -> Iterator[Growth]:
    """Where each day's peak of use rises steadily. Allocations are taken to grow with it."""
    member = np.array(list(places.values()), float)
    usable = member * (cloud.in_service | cloud.wakeable)
    capacity = cloud.resources.capacity
    for meter, name, limit in (
        (CPU, "CPU", limits.cpu_limit),
        (MEMORY, "memory", limits.memory_limit),
    ):
        peaks = _daily_peaks(cloud.snapshot.host_use[meter], member, cloud.snapshot.interval)
        allowed, sellable = usable @ _sizes(cloud)[meter] * limit, usable @ capacity[meter]
        sold = member @ (capacity[meter] - cloud.free[meter])
        for row, place in enumerate(places):
            days = np.flatnonzero(peaks[row] > 0)
            if len(days) < LEAST_DAYS:
                continue
            (slope, today), variance = np.polyfit(
                days + 1 - peaks.shape[1], peaks[row, days], 1, cov=True
            )
            if today > 0 and slope > max(SIGNIFICANCE * variance[0, 0] ** 0.5, 1e-4 * today):
                room = min(allowed[row] / today, sellable[row] / max(sold[row], 1e-9)) - 1
                yield Growth(place, name, float(slope / today), float(max(room, 0) * today / slope))


def hosts_without_destination(cloud: CloudState) -> dict[str, Reason]:
    """Those with a server that no other host could take, however empty, and why."""
    usable, found = np.flatnonzero(cloud.in_service | cloud.wakeable), {}
    for host in usable.tolist():
        record, others = cloud.snapshot.hosts[host], usable[usable != host]
        residents = (cloud.snapshot.servers[server] for server in cloud.residents[host])
        any_server = Server(id="", host=record.name, zone=record.zone, vcpus=0, memory_mb=0)
        servers = [any_server, *(server for server in residents if server.movable)]
        for server in {id(cloud.constraints.eligible(s)): s for s in servers[::-1]}.values():
            if not cloud.could_hold(server, others).any():
                found[record.name] = why_no_host(cloud, server, others) or Room.NO_HOST_SERVES()
    return found


def _use_of(cloud: CloudState, servers: list[int]) -> Floats:
    """Cores and MB. One with no samples has its share of its host's cores."""
    vcpus, hosts = cloud.snapshot.server_sizes[CPU], cloud.placement[servers]
    share = vcpus[servers] / cloud.snapshot.sum_by_host(vcpus)[hosts].clip(1e-9)
    use = cloud.samples.servers_now[: MEMORY + 1, servers]
    use[CPU] = np.where(np.isnan(use[CPU]), cloud.samples.hosts_now[CPU, hosts] * share, use[CPU])
    return np.nan_to_num(use)


def _sizes(cloud: CloudState) -> Floats:
    return np.reshape([(host.cpus, host.memory_mb) for host in cloud.snapshot.hosts], (-1, 2)).T


def _share(use: Floats, sizes: Floats) -> float | None:
    measured = ~np.isnan(use)
    return float(use[measured].sum() / sizes[measured].sum()) if measured.any() else None


def _daily_peaks(series: Floats, member: Floats, interval: float) -> Floats:
    """By place and day. Zero for a day on which too few hosts were measured to compare."""
    per_day = max(round(DAY_S / interval), 1)
    days = min(series.shape[1] // per_day, MOST_DAYS)
    if not days:
        return np.zeros((len(member), 0))
    series = series[:, -days * per_day :]
    measured = member @ ~np.isnan(series)
    totals = member @ np.nan_to_num(series) * (measured >= 0.9 * measured.max(axis=1)[:, None])
    return totals.reshape(len(member), days, per_day).max(axis=2)
