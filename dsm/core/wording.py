"""Phrases that messages share."""

from collections.abc import Sequence


def some(names: Sequence[str], limit: int = 5) -> str:
    """The first few names and a count of the rest, so that a message stays short on any cloud."""
    more = len(names) - limit
    return ", ".join(names[:limit]) + (f" and {more:,} more" if more > 0 else "")


def printable(text: str) -> str:
    """Tenants choose names, which must not steer a terminal, break a line or turn text around."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)
