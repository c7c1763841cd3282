"""What a check reports."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

MOST_NAMES = 3


class Finding(NamedTuple):
    status: Literal["ok", "skipped", "warning", "problem"]
    check: str
    text: str
    fix: str = ""


def some(names: Sequence[str]) -> str:
    more = len(names) - MOST_NAMES
    return ", ".join(names[:MOST_NAMES]) + (f" and {more:,} more" if more > 0 else "")
