"""How many more servers fit, in the whole cloud and in each zone and aggregate."""

import collections
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from dsm.core.model.flavor import Flavor
from dsm.core.model.resources import ROUNDING
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats, Mask
from dsm.core.placement import PlacementParameters, verdicts
from dsm.core.state import COLD, LIVE, CloudState

WHOLE = "the cloud"
USUAL_SIZES = 8  # To report on, where a snapshot lists no flavors.
_LOAD_LIMITS = ("CPU use", "memory use", "load")

Places = dict[str, Mask]  # The hosts of each.


class Fit(Struct):
    """Each flavor is counted as if no other were booted. Parked hosts count."""

    place: str
    flavor: str
    by_allocation: int
    # The class in Placement that runs out first on most hosts. None if no host could hold it.
    allocation_limit: str | None
    by_load: int  # Of those, as many as DSM's scheduler would put within its limits.
    load_limit: str | None
    # By allocation, if servers were moved within the place. No packing does better.
    at_most_with_moves: int
    unjudged_specs: list[str]  # Nova may refuse hosts for these.


def named_places(snapshot: Snapshot) -> Places:
    places: Places = collections.defaultdict(lambda: np.zeros(len(snapshot.hosts), bool))
    for number, host in enumerate(snapshot.hosts):
        if host.zone:
            places[f"zone {host.zone}"][number] = True
        for name in host.aggregates | host.open_aggregates:
            places[f"aggregate {name}"][number] = True
    names = sorted(places, key=lambda name: (not name.startswith("zone"), name))
    return {WHOLE: np.ones(len(snapshot.hosts), bool)} | {name: places[name] for name in names}


def offered_flavors(snapshot: Snapshot) -> list[Flavor]:
    """Those that someone may choose, or else the commonest sizes. The smallest first."""
    sizes = collections.Counter(s.size for s in snapshot.servers if s.vcpus and s.memory_mb)
    flavors = [flavor for flavor in snapshot.flavors if flavor.projects != frozenset()]
    flavors = flavors or [Flavor.of_size(*size) for size, _ in sizes.most_common(USUAL_SIZES)]
    return sorted(flavors, key=lambda flavor: (flavor.memory_mb, flavor.vcpus, flavor.name))


def count_fits(
    cloud: CloudState, places: Places, flavors: Sequence[Flavor], parameters: PlacementParameters
) -> Iterator[Fit]:
    """For each flavor, in each place that has a host which could ever hold it."""
    usable = cloud.in_service | cloud.wakeable
    member = np.array([hosts & usable for hosts in places.values()], float)
    servers = [flavor.as_server() for flavor in flavors]
    free, clearable = cloud.free.clip(0), _clearable(cloud)
    load_rooms = verdicts.room_within_limits(cloud, servers, parameters)
    for flavor, server, load_room in zip(flavors, servers, load_rooms, strict=True):
        asks = np.flatnonzero((demand := cloud.demand(server)) > ROUNDING)
        need, able = demand[asks, None], cloud.could_hold(server, cloud.all_hosts)
        slots = cloud.slots(server, cloud.all_hosts)
        by_load = np.minimum(slots, load_room.min(axis=0))
        pooled = _whole(free[asks] @ member.T / need)
        at_most = np.minimum(pooled, member @ (_whole(clearable[asks] / need) * able))
        classes = _votes(member, (free[asks] / need).argmin(axis=0), able)
        meters = _votes(member, load_room.argmin(axis=0), slots - by_load)
        for row, place in enumerate(places):
            if row == 0 or member[row] @ able:
                allocated, loaded = int(member[row] @ slots), int(member[row] @ by_load)
                yield Fit(
                    place,
                    flavor.name,
                    allocated,
                    cloud.resources.classes[asks[classes[row]]] if member[row] @ able else None,
                    loaded,
                    _LOAD_LIMITS[meters[row]] if loaded < allocated else None,
                    max(int(at_most[row]), allocated),
                    flavor.unjudged_specs,
                )


def _clearable(cloud: CloudState) -> Floats:
    """The room that each host would have without the servers that can move."""
    snapshot = cloud.snapshot
    moves = np.array([not cloud.why_fixed(s, LIVE + COLD) for s in snapshot.servers], bool)
    return (
        cloud.free + [snapshot.sum_by_host(row * moves) for row in cloud.resources.demand]
    ).clip(0)


def _whole(counts: Floats) -> Floats:
    """How many fit, given how many each class allows."""
    return np.floor(counts + ROUNDING).min(axis=0)


def _votes(member: Floats, choices: np.ndarray, weights: np.ndarray) -> list[int]:
    """For each place, what most of its hosts choose."""
    ballots = np.eye(choices.max(initial=0) + 1)[choices] * weights[:, None]
    return (member @ ballots).argmax(axis=1).tolist()
