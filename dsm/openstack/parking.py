"""The disabled reason that marks a host as parked. Any other reason is an operator's."""

import contextlib
import re
from datetime import datetime
from typing import NamedTuple

import msgspec

from dsm.openstack.api import Document, parse_time

_MARK = re.compile(r"Parked by DSM at (\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)(, powered off)?")


class Parking(NamedTuple):
    since: datetime  # In UTC.
    powered_off: bool = False

    @classmethod
    def of(cls, service: Document) -> "Parking | None":
        mark = _MARK.fullmatch(service["disabled_reason"] or "")
        if mark and service["status"] == "disabled":
            with contextlib.suppress(msgspec.ValidationError):  # No such date.
                return cls(parse_time(mark[1]), bool(mark[2]))
        return None

    @property
    def reason(self) -> str:
        power = ", powered off" if self.powered_off else ""
        return f"Parked by DSM at {self.since:%Y-%m-%dT%H:%M:%SZ}{power}"
