"""What the commands and the nodes' agents tell each other."""

from typing import Annotated

from msgspec import Meta, Struct

from dsm.core.errors import DsmError
from dsm.core.model.records import Migration
from dsm.core.reasons import Reason

# An id names a folder on the node, so it can hold nothing else.
Id = Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\Z")]

LEAST_CPUS, LEAST_MEMORY_MB = 0.01, 6  # Docker's own minimums.


class NodeRefusal(DsmError):
    """The node answered, and did not do it."""


class NoRoom(NodeRefusal):
    """Another request took the room since the node was chosen."""


class ContainerRequest(Struct, frozen=True, kw_only=True):
    id: Id  # Unlike Docker's id, it stays the same when the container moves.
    name: Annotated[str, Meta(pattern=r"^[a-zA-Z0-9][a-zA-Z0-9_.-]{1,62}\Z")]
    image: Annotated[str, Meta(pattern=r"^\w[^\n]*\Z")]
    command: tuple[str, ...] = ()
    network: str
    privileged: bool = False
    cpus: Annotated[float, Meta(ge=LEAST_CPUS, le=1e6)]
    memory_mb: Annotated[int, Meta(ge=LEAST_MEMORY_MB, le=10**9)]
    address: str | None = None  # None leaves it to Docker.
    mac: str | None = None
    port: str | None = None  # In Neutron.


class ContainerStatus(Struct, frozen=True, kw_only=True):
    request: ContainerRequest
    state: str  # Docker's, or `leaving` or `arriving` until a move is settled.
    cpus: float  # What it counts for now.
    memory_mb: int
    hard_memory_mb: int  # Past this, the kernel kills a process.
    address: str | None
    why_fixed: Reason | None
    last_move: Migration | None = None
    samples: bytes = b""


class NodeNetwork(Struct, frozen=True, kw_only=True):
    pool: str | None  # The addresses to choose from, if it spans nodes.
    reserved: list[str]  # By the network's own settings.
    taken: list[str]  # By any container of the node, DSM's or not.
    neutron: str | None  # The Neutron network that it is part of.


class NodeReport(Struct, frozen=True, kw_only=True):
    """A node as it is now."""

    name: str
    time: float  # By its own clock, as its samples are.
    interval: float
    cpus: float
    memory_mb: float
    allows_privileged: bool
    cpu_features: frozenset[str]
    networks: dict[str, NodeNetwork]
    containers: list[ContainerStatus]
    samples: bytes
