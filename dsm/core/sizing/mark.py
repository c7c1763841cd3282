"""The record of a ratio that DSM changed, kept as a trait of the host's resource provider."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_NUMBER = r"(\d+(?:_\d+)?)"
_TRAIT = re.compile(rf"CUSTOM_DSM_(CPU|MEMORY)_RATIO_FROM_{_NUMBER}_TO_{_NUMBER}")
# MySQL keeps a ratio in single precision, so it comes back with six digits.
TOLERANCE = 1e-5


class Mark(NamedTuple):
    resource: str  # "cpu" or "memory".
    original: float
    ratio: float  # What DSM last set.

    @property
    def trait(self) -> str:
        original, ratio = (f"{n:.6f}".rstrip("0").rstrip(".") for n in self[1:])
        return f"CUSTOM_DSM_{self.resource.upper()}_RATIO_FROM_{original}_TO_{ratio}".replace(
            ".", "_"
        )

    @classmethod
    def find(cls, traits: Iterable[str], resource: str) -> "Mark | None":
        for match in filter(None, map(_TRAIT.fullmatch, traits)):
            if match[1].lower() == resource:
                return cls(resource, *(float(n.replace("_", ".")) for n in match.groups()[1:]))
        return None


def same(ratio: float, other: float) -> bool:
    return abs(ratio - other) <= TOLERANCE * max(ratio, other)
