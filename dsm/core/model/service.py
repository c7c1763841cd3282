"""A set of like servers behind a load balancer."""

from typing import Annotated

from msgspec import Meta

from dsm.core.model.records import Name, Positive, Record, Server, Size, Time

Count = Annotated[int, Meta(ge=0)]
Divisor = Annotated[float, Meta(ge=1e-9, le=1e15)]
Chance = Annotated[float, Meta(gt=0, le=1)]

HOST_FAILURE, MAX_OUTAGE = 0.02, 0.1
# What a service says of a member that is yet to be created, under the names of `Server`.
MEMBER_FIELDS = (
    *("vcpus", "memory_mb", "disk_gb", "resources", "zone"),
    *("required_traits", "forbidden_traits", "member_of", "forbidden_aggregates"),
)


class Quota(Record, kw_only=True, frozen=True):
    """What a project may still create, None for no limit. Its services share it."""

    project: Name
    servers: Size | None = None
    vcpus: Size | None = None
    memory_mb: Size | None = None


class Service(Record, kw_only=True, frozen=True):
    name: Name
    members: tuple[str, ...]  # Those in state `shelved_offloaded` are its pool.
    min: Count
    max: Count

    rate: list[Size | None]  # Requests a second, oldest first.
    service_rate: Divisor  # What one member handles a second.
    deadline: Positive  # The mean response time to hold, in seconds.
    task_mb: Divisor  # What a queued request takes.
    boot_time: Size

    vcpus: Positive
    memory_mb: Positive
    disk_gb: Size = 0
    resources: dict[Name, Size] = {}  # As in `Server`.

    # Those of its scale audit, for the strategies that move its members to keep to.
    host_failure: Chance = HOST_FAILURE
    max_outage: Chance = MAX_OUTAGE
    stops: tuple[Time, ...] = ()  # When DSM lately stopped a member.

    can_create: bool = True  # Otherwise it grows only from its pool.
    quota: Quota | None = None
    # A new member is bound by these, and by whatever binds all the present ones.
    zone: str | None = None
    required_traits: frozenset[str] = frozenset()
    forbidden_traits: frozenset[str] = frozenset()
    member_of: tuple[frozenset[str], ...] = ()
    forbidden_aggregates: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        if self.min > self.max:
            raise ValueError(f"Service {self.name} has `min` {self.min} above `max` {self.max}")
        if self.task_mb > self.memory_mb:
            raise ValueError(
                f"Service {self.name} can hold no request: `task_mb` is {self.task_mb:g} and a "
                f"member has {self.memory_mb:g} MB"
            )

    @property
    def new_member_id(self) -> str:
        """Stands for a member that is yet to be created, as in a group's `members`."""
        return f"new member of {self.name}"

    @property
    def new_member(self) -> Server:
        fields = {name: getattr(self, name) for name in MEMBER_FIELDS}
        return Server(id=self.new_member_id, host=None, **fields)
