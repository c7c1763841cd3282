"""A size that a server can be given."""

from dsm.core.records import Name, Positive, Record, Size


class Flavor(Record, kw_only=True, frozen=True):
    id: Name
    name: str
    vcpus: Positive
    memory_mb: Positive
    disk_gb: Size = 0
