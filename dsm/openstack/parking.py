"""The marks of a parked or drained host: a disabled reason, and a trait if it is powered off."""

import contextlib
import re
from collections.abc import Iterable
from datetime import datetime, timedelta, timezone
from typing import Any, NamedTuple

import msgspec

from dsm.openstack.aggregates import is_named
from dsm.openstack.api import Document, format_time, parse_time
from dsm.openstack.nodes import Node

# So long after a host was powered off, its service may still change: a last report, then Masakari.
SETTLING = timedelta(hours=1)

_REASON = re.compile(r"Parked by DSM at (\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)(, powered off)?")
_DRAINED = "Drained by DSM at "
_TRAIT = re.compile(r"CUSTOM_DSM_POWERED_OFF_AT_(\d{1,10})")


class Parking(NamedTuple):
    since: datetime
    powered_off: bool = False

    @classmethod
    def of(cls, service: Document) -> "Parking | None":
        """By the disabled reason alone."""
        mark = _REASON.fullmatch(service["disabled_reason"] or "")
        if mark and service["status"] == "disabled":
            with contextlib.suppress(msgspec.ValidationError):  # No such date.
                return cls(parse_time(mark[1]), bool(mark[2]))
        return None

    @classmethod
    def of_node(cls, node: Node, settings: Any) -> "Parking | None":
        """Masakari takes a host that powers off for failed. Any other reason is an operator's."""
        service = node.service
        marks = [int(m[1]) for m in map(_TRAIT.fullmatch, node.provider.traits) if m]
        if not marks or service["disabled_reason"] != settings.host_failure_reason:
            return cls.of(service)
        since = datetime.fromtimestamp(max(marks), timezone.utc)
        # A host that ran again was woken by hand, and now it has really failed.
        has_failed = (
            service["state"] != "up" and parse_time(service["updated_at"]) > since + SETTLING
        )
        return None if has_failed else cls(since, powered_off=True)

    @property
    def reason(self) -> str:
        power = ", powered off" if self.powered_off else ""
        return f"Parked by DSM at {format_time(self.since)}{power}"

    @property
    def power_trait(self) -> str:
        return f"CUSTOM_DSM_POWERED_OFF_AT_{int(self.since.timestamp())}"


def drained_reason(since: datetime) -> str:
    return _DRAINED + format_time(since)


def is_drained(service: Document) -> bool:
    reason = service["disabled_reason"] or ""
    return service["status"] == "disabled" and reason.startswith(_DRAINED)


def may_power_off(node: Node, settings: Any) -> bool:
    return any(is_named(one["name"], settings.power_off_aggregates) for one in node.aggregates)


def power_traits(traits: Iterable[str]) -> set[str]:
    return set(filter(_TRAIT.fullmatch, traits))
