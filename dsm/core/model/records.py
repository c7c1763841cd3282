"""The things that a snapshot lists. Their measured use is kept apart, in `usage`."""

from datetime import datetime
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from msgspec import Meta, Struct
from msgspec.structs import force_setattr

from dsm.core.reasons import Reason

# The upper bound also keeps out infinity.
Size = Annotated[float, Meta(ge=0, le=1e15)]
Positive = Annotated[float, Meta(gt=0, le=1e15)]
Time = Annotated[datetime, Meta(tz=True)]
Name = Annotated[str, Meta(min_length=1)]
Hours = Annotated[str, Meta(pattern=r"^([01]\d|2[0-3]):[0-5]\d-(([01]\d|2[0-3]):[0-5]\d|24:00)$")]

COMMON = ("VCPU", "MEMORY_MB", "DISK_GB")  # The classes in Placement that every cloud has.

PATCH_TRAITS = "CUSTOM_DSM_PATCH_"  # How far `dsm maintain` has got with a host.

_NONE: frozenset[str] = frozenset()


class Record(Struct, frozen=True, forbid_unknown_fields=True, gc=False):
    """Unknown fields are refused, since a mistyped `movable` would move a pinned server."""


class Host(Record, kw_only=True, frozen=True):
    name: Name
    cpus: Positive  # Those that floating servers share. If it has none: all, and all reserved.
    memory_mb: Positive
    disk_gb: Size = 0
    network_mbps: Positive | None = None

    enabled: bool = True
    up: bool = True
    parked: bool = False  # Disabled by DSM, which may wake it.
    drained: bool = False  # Disabled by DSM for maintenance, until the operator returns it.
    changed: Time | None = None  # When DSM last parked or woke it.
    room_made: Time | None = None  # When `make_room` last freed room on it.
    powered_off: bool = False  # By DSM, so it can be woken although it is down.
    powers_off: bool = False  # When it is parked. Otherwise parking it saves no energy.
    excluded: bool = False  # Outside the audit's scope: no source, no destination.

    zone: str | None = None
    traits: frozenset[str] = frozenset()
    # A server moves only to a host of the same cell and aggregates, with all these features.
    cell: str | None = None
    aggregates: frozenset[str] = frozenset()
    cpu_features: frozenset[str] = frozenset()
    # Its other aggregates, which bind only the servers that name them.
    open_aggregates: frozenset[str] = frozenset()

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
    # Placement's further classes, such as PCPU or VGPU: what it hands out, and what is held.
    resources: dict[Name, Size] = {}
    held_resources: dict[Name, Size] = {}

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
    # By Placement's class, what it is allocated besides or in place of those three. A server
    # with four pinned CPUs has 4 `vcpus`, and here 4 PCPU and 0 VCPU.
    resources: dict[Name, Size] = {}
    copied_disk_gb: Size = 0  # Local disk that a live migration has to copy.

    name: str | None = None
    project: str | None = None
    project_name: str | None = None
    flavor: str | None = None  # The id of one of the snapshot's flavors.
    min_memory_mb: Size = 0  # Its image's minimums.
    min_disk_gb: Size = 0
    root_on_volume: bool = False  # Then its flavor's root disk means nothing.

    state: str = "active"
    movable: bool = True
    why_fixed: Reason | str | None = None  # Of an immovable server: a code, or anyone's words.
    resizable: bool | None = None  # None: if it is movable.
    why_kept: Reason | None = None  # Why it may not be resized, shelved or moved cold.
    resize_opted_in: bool = False  # Otherwise a resize is only recommended.
    resize_confirmable: bool = False  # DSM began its resize, which ended well and is unconfirmed.
    # The use that its size must cover by its last month, which its series may not reach back to.
    month_cpus: Size = 0
    month_memory_mb: Size = 0
    # It asks for what no API counts, such as huge pages, so Nova may refuse a host that suits it.
    needs_scheduler: bool = False

    zone: str | None = None
    required_traits: frozenset[str] = frozenset()
    forbidden_traits: frozenset[str] = frozenset()
    member_of: tuple[frozenset[str], ...] = ()  # Its host must be in an aggregate of each set.
    forbidden_aggregates: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        # Each empty set would be an object of its own, for the collector to visit over and over.
        for name in ("required_traits", "forbidden_traits", "forbidden_aggregates"):
            force_setattr(self, name, getattr(self, name) or _NONE)

    @property
    def size(self) -> tuple[float, float, float]:
        return self.vcpus, self.memory_mb, self.disk_gb

    @property
    def allocation(self) -> dict[str, float]:
        """By Placement's class."""
        return dict(zip(COMMON, self.size, strict=True)) | self.resources

    @property
    def label(self) -> str:
        return self.name or self.id


class Group(Record, kw_only=True, frozen=True):
    policy: Literal["affinity", "anti-affinity", "soft-affinity", "soft-anti-affinity"]
    members: tuple[str, ...]
    max_per_host: Annotated[int, Meta(ge=1)] = 1
    carrier: str | None = None  # The one member that it binds, if it stands for a scheduler hint.

    def __post_init__(self) -> None:
        # Nova takes any number from a tenant, and numpy does not.
        force_setattr(self, "max_per_host", min(max(self.max_per_host, 1), 1_000_000))


class Migration(Record, kw_only=True, frozen=True):
    server: str
    source: str | None
    destination: str | None  # None until Nova has chosen one, or if it is not to blame.
    status: Literal["running", "completed", "failed"]
    time: Time


class FailedBoot(Record, kw_only=True, frozen=True):
    """Nova's scheduler found no host for this server."""

    server: str
    time: Time


class Settings(Record, kw_only=True, frozen=True):
    """How this cloud carries steps out, whichever strategy planned them."""

    parallel_migrations: Annotated[int, Meta(ge=1)] = 4
    parallel_migrations_per_host: Annotated[int, Meta(ge=1)] = 1
    most_recommendations: Annotated[int, Meta(ge=0)] | None = None  # Resizes that will not run.
    migration_mb_s: Positive = 500  # What one move copies a second.
    wake_s: Annotated[float, Meta(ge=0, le=86400)] = 600  # Until a woken host takes servers.
    consolidate_stopped_servers: bool = False  # They are then moved cold.

    moves_per_hour: Annotated[int, Meta(ge=0, le=10**9)] | None = None  # None: no budget.
    relief_only_hours: tuple[Hours, ...] = ()
    time_zone: str = "UTC"  # Of those hours.
    opt_out_projects: tuple[str, ...] = ()
    opt_out_aggregates: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        try:
            if self.relief_only_hours:
                ZoneInfo(self.time_zone)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"`time_zone` {self.time_zone!r} is unknown") from None
