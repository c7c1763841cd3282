"""A size that a server can be given."""

from dsm.core.records import Name, Positive, Record, Size


class Flavor(Record, kw_only=True, frozen=True):
    id: Name
    name: str
    vcpus: Positive
    memory_mb: Positive
    disk_gb: Size = 0  # The root disk. 0 makes it as large as the image.
    ephemeral_gb: Size = 0
    swap_mb: Size = 0
    extra_specs: dict[str, str] = {}
    # Who may choose it: None for everyone, and nobody once it is disabled or deleted.
    projects: frozenset[str] | None = None
