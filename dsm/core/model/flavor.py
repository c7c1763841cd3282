"""A size that a server can be given."""

import re
from collections.abc import Mapping
from typing import Any

from dsm.core.model.records import Name, Positive, Record, Size

_REQUEST = re.compile(r"[\w-]+:(.+)")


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


def requested(kind: str, specs: Mapping[str, Any]) -> dict[str, str]:
    """The `resources:` or `trait:` keys of a flavor or image, whatever their request group."""
    matches = (_REQUEST.fullmatch(key) for key in specs if key.startswith(kind))
    return {match[1]: specs[match[0]] for match in matches if match}
