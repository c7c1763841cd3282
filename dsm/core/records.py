"""The things that a snapshot lists. Their measured use is kept apart, in `usage`."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

# The upper bound also keeps out infinity.
Size = Annotated[float, Meta(ge=0, le=1e15)]
Positive = Annotated[float, Meta(gt=0, le=1e15)]
Time = Annotated[datetime, Meta(tz=True)]
Name = Annotated[str, Meta(min_length=1)]


class Record(Struct, frozen=True, forbid_unknown_fields=True, gc=False):
    """Unknown fields are refused, since a mistyped `movable` would move a pinned server."""


class Host(Record, kw_only=True, frozen=True):
    name: Name
    cpus: Positive
    memory_mb: Positive
    disk_gb: Size = 0
    network_mbps: Positive | None = None

    enabled: bool = True
    up: bool = True
    parked: bool = False  # Disabled by DSM, which may wake it.
    changed: Time | None = None  # When DSM last parked or woke it.
    powered_off: bool = False  # By DSM, so it can be woken although it is down.
    excluded: bool = False  # Outside the audit's scope: no source, no destination.

    zone: str | None = None
    traits: frozenset[str] = frozenset()
    # A server moves only to a host of the same cell and aggregates, with all these features.
    cell: str | None = None
    aggregates: frozenset[str] = frozenset()
    cpu_features: frozenset[str] = frozenset()

    cpu_ratio: Size = 1
    memory_ratio: Size = 1
    disk_ratio: Size = 1
    reserved_cpus: Size = 0
    reserved_memory_mb: Size = 0
    reserved_disk_gb: Size = 0
    # Allocated in Placement to something that is not a listed server or a running migration.
    held_vcpus: Size = 0
    held_memory_mb: Size = 0
    held_disk_gb: Size = 0

    watts: Annotated[tuple[Size, ...], Meta(min_length=2)] = (175, 250)

    @property
    def capacity(self) -> tuple[float, float, float]:
        """The vCPUs, MB and GB that Placement would hand out."""
        return (
            (self.cpus - self.reserved_cpus) * self.cpu_ratio,
            (self.memory_mb - self.reserved_memory_mb) * self.memory_ratio,
            (self.disk_gb - self.reserved_disk_gb) * self.disk_ratio,
        )


class Server(Record, kw_only=True, frozen=True):
    id: Name
    host: str | None  # None while it is shelved or not yet placed.
    vcpus: Size
    memory_mb: Size
    disk_gb: Size = 0
    copied_disk_gb: Size = 0  # Local disk that a live migration has to copy.

    name: str | None = None
    project: str | None = None
    flavor: str | None = None  # The id of one of the snapshot's flavors.
    min_memory_mb: Size = 0  # Its image's minimums.
    min_disk_gb: Size = 0

    state: str = "active"
    movable: bool = True
    why_fixed: str | None = None  # For an immovable server, as in "it is locked".
    resizable: bool | None = None  # None: if it is movable.

    zone: str | None = None
    required_traits: frozenset[str] = frozenset()
    forbidden_traits: frozenset[str] = frozenset()

    @property
    def size(self) -> tuple[float, float, float]:
        return self.vcpus, self.memory_mb, self.disk_gb

    @property
    def label(self) -> str:
        return self.name or self.id


class Group(Record, kw_only=True, frozen=True):
    policy: Literal["affinity", "anti-affinity", "soft-affinity", "soft-anti-affinity"]
    members: tuple[str, ...]
    max_per_host: Annotated[int, Meta(ge=1)] = 1


class Migration(Record, kw_only=True, frozen=True):
    server: str
    source: str | None
    destination: str | None  # None until Nova has chosen one.
    status: Literal["running", "completed", "failed"]
    time: Time
