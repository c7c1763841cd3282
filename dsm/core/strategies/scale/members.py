"""A service's members, sorted by what can be expected of them."""

from dsm.core.model.records import Server
from dsm.core.model.service import Service
from dsm.core.model.snapshot import Snapshot
from dsm.core.reasons import Reason, Rule, Scaling

POOLED = "shelved_offloaded"


class Members:
    def __init__(self, service: Service, snapshot: Snapshot) -> None:
        self.serving: list[Server] = []
        self.building: list[Server] = []
        self.pool: list[Server] = []
        self.failed: list[Server] = []  # Never got onto a host.
        self.idle: dict[str, Reason] = {}  # By id. They serve nothing, yet count toward `max`.
        for member in dict.fromkeys(service.members):
            if member in snapshot.server_index:
                self._add(snapshot.servers[snapshot.server_index[member]], snapshot)
            else:
                self.idle[member] = Scaling.MEMBER_UNLISTED()
        self.running = self.serving + self.building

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
