"""A reason is a code with details. Programs read those, and people its words."""

import enum
from typing import Any

import msgspec

from dsm.core.wording import some

WORDINGS: dict[str, str] = {}  # By code.


class Reason(msgspec.Struct, frozen=True, gc=False, forbid_unknown_fields=True):
    code: str
    details: dict[str, Any] = {}  # Numbers, names, other reasons, and lists of those.

    def __hash__(self) -> int:
        return hash(self.code)

    def __str__(self) -> str:
        words = {
            name: some([str(item) for item in value]) if isinstance(value, list | tuple) else value
            for name, value in self.details.items()
        }
        return WORDINGS[self.code].format_map(words)


class Code(enum.Enum):
    """A member's name, in lower case, is its code. Its value words it, with details in braces."""

    def __init__(self, wording: str) -> None:
        self.code = self.name.lower()
        if self.code in WORDINGS:
            raise ValueError(f"Two reasons have the code {self.code}.")
        for other in type(self):  # Enum would make it an alias, with the other's code.
            if other.value == wording:
                raise ValueError(f"Reasons {other.code} and {self.code} have the same wording.")
        WORDINGS[self.code] = wording

    def __call__(self, **details: Any) -> Reason:
        return Reason(self.code, details)
