"""What a check reports."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    status: Literal["ok", "skipped", "warning", "problem"]
    check: str
    text: str
    fix: str = ""
