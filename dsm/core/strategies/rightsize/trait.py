"""The record of a ratio that DSM changed, kept as a trait of the host's resource provider."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_NUMBER = r"(\d+(?:_\d+)?)"
_TRAIT = re.compile(rf"CUSTOM_DSM_(CPU|MEMORY)_RATIO_FROM_{_NUMBER}_TO_{_NUMBER}")


class RatioTrait(NamedTuple):
    resource: str  # "cpu" or "memory".
    original: float
    ratio: float  # What DSM last set.

    @property
    def name(self) -> str:
        original, ratio = _spell(self.original), _spell(self.ratio)
        return f"CUSTOM_DSM_{self.resource.upper()}_RATIO_FROM_{original}_TO_{ratio}"

    @property
    def is_restored(self) -> bool:
        return _spell(self.original) == _spell(self.ratio)

    @classmethod
    def find(cls, traits: Iterable[str], resource: str) -> "RatioTrait | None":
        for match in filter(None, map(_TRAIT.fullmatch, traits)):
            if match[1].lower() == resource:
                return cls(resource, *(float(n.replace("_", ".")) for n in match.groups()[1:]))
        return None


def _spell(ratio: float) -> str:
    return f"{ratio:.6f}".rstrip("0").rstrip(".").replace(".", "_")
