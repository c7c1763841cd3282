"""A pause is metadata on an aggregate, which only administrators can write and every applier read.

The whole cloud's is on an aggregate with no hosts, which exists for that alone.
"""

import contextlib
from collections.abc import Iterable
from datetime import datetime, timezone

import msgspec

from dsm.core.errors import InvalidInput
from dsm.core.model.activity import Pause
from dsm.openstack.api import Document, format_time, parse_time
from dsm.openstack.compute import Compute

CLOUD = "dsm-pause"
SELF = "DSM"  # As who paused.
BY, COMMENT, SINCE, UNTIL = KEYS = tuple(
    f"dsm:paused_{what}" for what in ("by", "reason", "at", "until")
)
MAX_LENGTH = 255


def read_pauses(compute: Compute) -> list[Pause]:
    """Those in force."""
    return pauses_of(compute.aggregates())


def pauses_of(aggregates: Iterable[Document]) -> list[Pause]:
    now = datetime.now(timezone.utc)
    pauses = [_pause(one) for one in aggregates if BY in one["metadata"]]
    return [pause for pause in pauses if not pause.is_over(now)]


def set_pause(
    compute: Compute,
    by: str,
    comment: str,
    until: datetime | None = None,
    aggregate: str | None = None,
) -> Pause:
    """It takes the place of any earlier pause of the same hosts."""
    if not (target := _find(compute, aggregate)):
        target = compute.post("/os-aggregates", {"aggregate": {"name": CLOUD}})["aggregate"]
    metadata = {
        BY: _storable(by),
        COMMENT: _storable(comment),
        SINCE: format_time(datetime.now(timezone.utc)),
        UNTIL: until and format_time(until),
    }
    return _pause(_set_metadata(compute, target, metadata))


def end_pause(compute: Compute, aggregate: str | None = None) -> Pause | None:
    """Returns the pause that was in force, if one was."""
    if not (target := _find(compute, aggregate)):
        return None
    _set_metadata(compute, target, dict.fromkeys(KEYS))
    if target["name"] == CLOUD and not target["hosts"]:
        compute.delete(f"/os-aggregates/{target['id']}")
    return next(iter(pauses_of([target])), None)


def _pause(aggregate: Document) -> Pause:
    """A mark that was edited by hand still holds, whatever of it cannot be read."""
    metadata = aggregate["metadata"]
    return Pause(
        aggregate=None if aggregate["name"] == CLOUD else aggregate["name"],
        by=metadata[BY],
        comment=metadata.get(COMMENT, "no reason given"),
        since=_time(metadata.get(SINCE)) or parse_time(aggregate["created_at"]),
        until=_time(metadata.get(UNTIL)),
        automatic=metadata[BY] == SELF,
    )


def _find(compute: Compute, name: str | None) -> Document | None:
    """With no name it is the whole cloud's aggregate, which alone may be missing."""
    found = next((one for one in compute.aggregates() if one["name"] == (name or CLOUD)), None)
    if name is not None and not found:
        raise InvalidInput(f"Nova has no aggregate named {name}.")
    return found


def _set_metadata(compute: Compute, aggregate: Document, metadata: Document) -> Document:
    action = {"set_metadata": {"metadata": metadata}}
    return compute.post(f"/os-aggregates/{aggregate['id']}/action", action)["aggregate"]


def _time(text: str | None) -> datetime | None:
    with contextlib.suppress(msgspec.ValidationError):
        return parse_time(text or "")
    return None


def _storable(text: str) -> str:
    """Nova's MySQL tables take no four-byte character, and a brake must not fail over its label."""
    return "".join(c if c.isprintable() and ord(c) < 0x10000 else "?" for c in text)[:MAX_LENGTH]
