"""What a check reports."""

from typing import Literal, NamedTuple

Status = Literal["ok", "skipped", "warning", "problem"]


class Finding(NamedTuple):
    status: Status
    check: str
    text: str
    fix: str = ""
