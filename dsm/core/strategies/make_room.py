"""Free room for new servers, in the fewest moves."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from dsm.core.errors import InvalidInput
from dsm.core.model.flavor import Flavor
from dsm.core.model.plan import Plan
from dsm.core.model.records import Server, Size
from dsm.core.model.resources import ROUNDING
from dsm.core.model.snapshot import Snapshot
from dsm.core.reasons import Reason, Room
from dsm.core.search import why_no_host
from dsm.core.strategies.migration.draft import Draft
from dsm.core.strategies.migration.packing import Packer, send
from dsm.core.strategies.migration.parameters import BalanceParameters
from dsm.core.strategies.migration.planner import Planner


class MakeRoomParameters(BalanceParameters, frozen=True, kw_only=True):
    flavor: Annotated[str | None, Meta(description="The name or id of the servers' flavor.")] = None
    vcpus: Annotated[Size, Meta(description="Each server's vCPUs, in place of a flavor.")] = 0
    memory_mb: Annotated[Size, Meta(description="Each server's memory, in place of a flavor.")] = 0
    disk_gb: Annotated[Size, Meta(description="Each server's disk, in place of a flavor.")] = 0
    count: Annotated[int, Meta(ge=1, le=10_000, description="How many servers must fit.")] = 1
    zone: Annotated[str | None, Meta(description="The availability zone that they ask for.")] = None

    def new_server(self, snapshot: Snapshot) -> Server:
        size = self.vcpus, self.memory_mb, self.disk_gb
        if self.flavor and not any(size):
            flavor = snapshot.find_flavor(self.flavor)
        elif self.vcpus and self.memory_mb and not self.flavor:
            flavor = Flavor.of_size(*size)
        else:
            raise InvalidInput("Give either `flavor`, or `vcpus` and `memory_mb`.")
        return flavor.as_server(zone=self.zone, name=flavor.name)


def make_room(snapshot: Snapshot, parameters: MakeRoomParameters) -> Plan:
    """Either all of the servers will fit, or nothing is moved."""
    cloud, server = Planner(snapshot, parameters), parameters.new_server(snapshot)
    wanted = {"count": parameters.count, "size": server.label}
    if server.needs_scheduler:
        cloud.plan.note(server.label, Room.SCHEDULER_MAY_REFUSE())
    if _slots(cloud, server) >= parameters.count:
        cloud.plan.note("hosts", Room.ROOM_ALREADY(**wanted))
    elif cause := _shortage(cloud, server, parameters.count) or _free(
        cloud, server, parameters.count, Room.FREES_ROOM(**wanted)
    ):
        cloud.plan.note("hosts", Room.NO_ROOM_MADE(**wanted, cause=cause))
    return cloud.plan


def _slots(cloud: Planner, server: Server) -> float:
    return float(cloud.slots(server, np.flatnonzero(cloud.in_service)).sum())


def _shortage(cloud: Planner, server: Server, count: int) -> Reason | None:
    """What no moves could mend."""
    hosts = np.flatnonzero(cloud.in_service | cloud.wakeable)
    if not cloud.could_hold(server, hosts).any():
        return why_no_host(cloud, server, hosts)
    demand = cloud.demand(server)
    short = count * demand - cloud.free[:, hosts].clip(0).sum(axis=1)
    for row in np.flatnonzero(short > ROUNDING):
        return Room.SHORT_IN_ALL(short=float(short[row]), resource=cloud.resources.classes[row])
    return None


def _free(cloud: Planner, server: Server, count: int, reason: Reason) -> Reason | None:
    """Plan the moves, or say why not."""
    with cloud.trial():
        draft = Draft(cloud, server, count)
        new = range(draft.old_count, draft.old_count + count)
        packer = Packer(draft, new)
        is_packed, moves = packer.pack(), packer.moves()
    if is_packed and (needed := len(moves) - count) > cloud.moves_left:
        return Room.TAKES_MORE_MOVES(moves=needed)
    with cloud.trial() as trial:
        for mover, host in moves:
            if mover not in new:
                send(cloud, mover, host, reason)
            elif cloud.wakeable[host]:
                cloud.wake(host, reason)
        if is_packed and _slots(cloud, server) >= count:
            trial.commit()
            return None
        hosts = np.flatnonzero(cloud.in_service)
        slots = cloud.slots(server, hosts)
        for host in np.repeat(hosts, slots.astype(int)).tolist():
            cloud.claim(server, host)
        return Room.NO_PACKING(most=int(slots.sum()), cause=why_no_host(cloud, server, hosts))
