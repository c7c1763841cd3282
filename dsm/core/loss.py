"""What the loss of hosts would do to their servers, and to the load of the others."""

from collections.abc import Hashable, Iterable

import numpy as np
from msgspec import Struct

from dsm.core.capacity import Places
from dsm.core.errors import InvalidInput
from dsm.core.figures import host_sizes
from dsm.core.headroom import restart
from dsm.core.load.samples import CPU, MEMORY
from dsm.core.model.records import Server
from dsm.core.model.snapshot import NO_HOST
from dsm.core.model.usage import Floats, Mask
from dsm.core.reasons import Reason, Room
from dsm.core.search import why_no_host
from dsm.core.state import CloudState


class Stranded(Struct):
    server: str
    host: str
    reason: Reason


class PlaceUse(Struct):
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
    use: list[PlaceUse]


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


def after_loss(cloud: CloudState, places: Places, lost: Mask) -> Loss:
    """Restart the lost hosts' servers as the N+1 check does, with no other server moved."""
    snapshot, before = cloud.snapshot, cloud.use()
    servers = [server for host in np.flatnonzero(lost) for server in cloud.residents[host]]
    awake, parked = (np.flatnonzero(hosts & ~lost) for hosts in (cloud.in_service, cloud.wakeable))
    stranded, used, survivors = [], _use_of(cloud, servers), np.union1d(awake, parked)
    causes: dict[Hashable, Reason] = {}  # Like servers share one, since a zone strands thousands.
    with cloud.trial():
        for server, host in restart(cloud, servers, awake, parked.tolist()):
            if host is None:
                record = snapshot.servers[server]
                if (kind := _kind(cloud, record)) not in causes:
                    causes[kind] = why_no_host(cloud, record, survivors) or Room.NOT_AS_A_GROUP()
                stranded.append(Stranded(record.id, str(record.host), causes[kind]))
        where = cloud.placement[servers]
    woken = np.isin(cloud.all_hosts, where) & cloud.wakeable
    after = np.where(woken, 0, before) + [snapshot.sum_by_host(row, where) for row in used]

    sizes, uses = host_sizes(snapshot.hosts), []
    for place, hosts in places.items():
        was, will = hosts & cloud.in_service, hosts & (cloud.in_service | woken) & ~lost
        shares = (
            _share(use[meter, serving], sizes[meter, serving])
            for meter in (CPU, MEMORY)
            for use, serving in ((before, was), (after, will))
        )
        uses.append(PlaceUse(place, *shares))
    gone, awoken = ([*map(cloud.name, np.flatnonzero(mask).tolist())] for mask in (lost, woken))
    return Loss(gone, int((where != NO_HOST).sum()), awoken, stranded, uses)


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


def _kind(cloud: CloudState, server: Server) -> Hashable:
    """The same for servers that every host would judge alike."""
    if cloud.groups(server):
        return server.id
    demands = server.zone, server.required_traits, server.forbidden_traits, server.member_of
    return id(cloud.constraints.eligible(server)), demands, server.size, *server.resources.items()


def _use_of(cloud: CloudState, servers: list[int]) -> Floats:
    """Cores and MB. One with no samples has its share of its host's cores."""
    vcpus, hosts = cloud.snapshot.server_sizes[CPU], cloud.placement[servers]
    share = vcpus[servers] / cloud.snapshot.sum_by_host(vcpus)[hosts].clip(1e-9)
    use = cloud.samples.servers_now[: MEMORY + 1, servers]
    use[CPU] = np.where(np.isnan(use[CPU]), cloud.samples.hosts_now[CPU, hosts] * share, use[CPU])
    return np.nan_to_num(use)


def _share(use: Floats, sizes: Floats) -> float | None:
    measured = ~np.isnan(use)
    return float(use[measured].sum() / sizes[measured].sum()) if measured.any() else None
