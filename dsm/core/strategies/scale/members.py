"""A service's members, sorted by what can be expected of them."""

import dataclasses

from dsm.core.model.records import Server
from dsm.core.model.service import Service
from dsm.core.model.snapshot import Snapshot
from dsm.core.reasons import Reason, Rule, Scaling

POOLED = "shelved_offloaded"


@dataclasses.dataclass
class Members:
    serving: list[Server] = dataclasses.field(default_factory=list)
    building: list[Server] = dataclasses.field(default_factory=list)
    pool: list[Server] = dataclasses.field(default_factory=list)
    failed: list[Server] = dataclasses.field(default_factory=list)  # Never got onto a host.
    # These serve nothing and yet count toward the maximum. By id, with the reason.
    idle: dict[str, Reason] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, service: Service, snapshot: Snapshot) -> "Members":
        members = cls()
        for member in dict.fromkeys(service.members):
            if member in snapshot.server_index:
                members._add(snapshot.servers[snapshot.server_index[member]], snapshot)
            else:
                members.idle[member] = Scaling.MEMBER_UNLISTED()
        return members

    @property
    def running(self) -> list[Server]:
        return self.serving + self.building

    def _add(self, server: Server, snapshot: Snapshot) -> None:
        placed = server.host is not None
        if server.host is not None and not snapshot.hosts[snapshot.host_index[server.host]].up:
            self.idle[server.id] = Rule.SOURCE_DOWN()
        elif server.state in ("active", "resized") and placed:
            self.serving.append(server)
        elif server.state == "building":
            self.building.append(server)
        elif server.state == POOLED and not placed:
            self.pool.append(server)
        elif server.state == "error" and server.movable and not placed:
            self.failed.append(server)
        else:
            self.idle[server.id] = Rule.WRONG_STATE(state=server.state)
