"""Free room for new servers, in the fewest moves."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from dsm.core.errors import InvalidInput
from dsm.core.model.flavor import Flavor
from dsm.core.model.plan import Plan
from dsm.core.model.records import Server, Size
from dsm.core.model.snapshot import Snapshot
from dsm.core.reasons import Room
from dsm.core.search import choose_host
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
        size = {"vcpus": self.vcpus, "memory_mb": self.memory_mb, "disk_gb": self.disk_gb}
        if self.flavor and not any(size.values()):
            flavor = snapshot.find_flavor(self.flavor)
        elif self.vcpus and self.memory_mb and not self.flavor:
            name = f"{self.vcpus:g} vCPUs and {self.memory_mb:,g} MB"
            flavor = Flavor(id=name, name=name, **size)  # type: ignore[arg-type]
        else:
            raise InvalidInput("Give either `flavor`, or `vcpus` and `memory_mb`.")
        return flavor.as_server(zone=self.zone, name=flavor.name)


def make_room(snapshot: Snapshot, parameters: MakeRoomParameters) -> Plan:
    cloud, server = Planner(snapshot, parameters), parameters.new_server(snapshot)
    wanted = {"count": parameters.count, "size": server.label}
    hosts = np.flatnonzero(cloud.in_service)

    def clear(host: int) -> bool:
        with cloud.trial() as trial:
            for other in cloud.movable(host).tolist():
                if not cloud.refusals(server, host) or not cloud.moves_left:
                    break
                to = choose_host(cloud, snapshot.servers[other], hosts, lambda h: cloud.free[1, h])
                if to is not None:
                    cloud.migrate(other, to, Room.FREES_ROOM(**wanted), [])
            if not cloud.refusals(server, host):
                cloud.claim(server, host)
                trial.commit()
        return trial.committed

    for _ in range(parameters.count):
        if not any(map(clear, hosts[np.argsort(-cloud.free[1, hosts])].tolist())):
            cloud.roll_back(0)
            cloud.plan.note("hosts", Room.NO_ROOM_MADE(**wanted, cause=Room.NO_PACKING()))
            return cloud.plan
    if not cloud.plan.steps:
        cloud.plan.note("hosts", Room.ROOM_ALREADY(**wanted))
    return cloud.plan
