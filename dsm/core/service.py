"""A set of like servers behind a load balancer."""

from dsm.core.records import Name, Positive, Record, Size


class Service(Record, kw_only=True, frozen=True):
    name: Name
    members: tuple[str, ...]
    min: int
    max: int
    rate: list[Size | None]
    service_rate: Positive
    deadline: Positive
    task_mb: Positive
    boot_time: Size
    vcpus: Positive
    memory_mb: Positive
    disk_gb: Size = 0
