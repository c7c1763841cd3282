"""The `rightsize` strategy."""

from dsm.core.plan import Plan
from dsm.core.sizing.parameters import HISTORY_S, RightsizeParameters
from dsm.core.sizing.ratios import reclaim, restore
from dsm.core.sizing.resize import resize
from dsm.core.snapshot import Snapshot

__all__ = ["HISTORY_S", "RightsizeParameters", "rightsize"]

_METHODS = {"resize": resize, "reclaim": reclaim, "restore": restore}


def rightsize(snapshot: Snapshot, parameters: RightsizeParameters) -> Plan:
    """Get back what servers reserve and never use."""
    return _METHODS[parameters.method](snapshot, parameters)
