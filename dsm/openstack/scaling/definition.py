"""A service as an operator describes it in an audit's parameters."""

from typing import Annotated

from msgspec import Meta

from dsm.core.model.records import Record
from dsm.core.strategies.scale.parameters import ScaleParameters

# `irate` needs no more than two scrapes. `and` drops a series as soon as a scrape has failed.
_RATE = "sum(irate({counter}[3m]) and {counter})"
_HAPROXY = 'haproxy_frontend_http_requests_total{{proxy="{}"}}'
_OCTAVIA = 'octavia_listener_http_requests_total{{listener="{}"}}'

# Safe inside an address or a query.
Word = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.:-]*$", max_length=200)]
Text = Annotated[str, Meta(min_length=1)]
Amount = Annotated[float, Meta(ge=1e-6, le=1e9)]
Count = Annotated[int, Meta(ge=0, le=100_000)]


class Template(Record, kw_only=True, frozen=True, omit_defaults=True):
    flavor: Word
    image: Word | None = None
    volume_snapshot: Word | None = None
    volume_gb: Annotated[int, Meta(ge=1)] | None = None
    networks: tuple[Word, ...]
    security_groups: tuple[Text, ...] = ()
    zone: Text | None = None
    user_data: Annotated[str, Meta(max_length=49_000)] = ""  # Nova takes 64 KB, in base64.

    def __post_init__(self) -> None:
        if bool(self.image) == bool(self.volume_snapshot):
            raise ValueError("A template needs either `image` or `volume_snapshot`")

    @property
    def boots_from_volume(self) -> bool:
        return bool(self.volume_snapshot or self.volume_gb)


class Definition(Record, kw_only=True, frozen=True, omit_defaults=True):
    name: Word
    project: Word
    # Its members are the project's servers that match all of these.
    tag: Annotated[str, Meta(pattern="^[^,/]+$", max_length=60)] | None = None
    metadata: dict[str, str] = {}
    server_group: Word | None = None

    haproxy_frontend: Word | None = None
    octavia_listener: Word | None = None
    rate_query: Text | None = None

    service_rate: Amount
    deadline: Amount
    min: Count
    max: Count
    task_mb: Amount = 4
    boot_time: Annotated[float, Meta(ge=0, le=3600)] = 120
    template: Template | None = None

    def __post_init__(self) -> None:
        if not (self.tag or self.metadata or self.server_group):
            raise ValueError(f"Service {self.name} needs a `tag`, `metadata` or `server_group`")
        if self.min > self.max:
            raise ValueError(f"Service {self.name} has its `min` above `max`")
        if sum(map(bool, (self.haproxy_frontend, self.octavia_listener, self.rate_query))) != 1:
            raise ValueError(
                f"Service {self.name} needs exactly one of `haproxy_frontend`, "
                "`octavia_listener` and `rate_query`"
            )

    @property
    def query(self) -> str:
        if self.haproxy_frontend:
            return _RATE.format(counter=_HAPROXY.format(self.haproxy_frontend))
        return self.rate_query or _RATE.format(counter=_OCTAVIA.format(self.octavia_listener))


class AuditParameters(ScaleParameters, frozen=True, kw_only=True):
    services: Annotated[list[Definition], Meta(min_length=1, description="The services to scale.")]

    def __post_init__(self) -> None:
        if len({service.name for service in self.services}) < len(self.services):
            raise ValueError("Two services have the same name")
