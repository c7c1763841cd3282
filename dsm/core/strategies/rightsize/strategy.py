"""The `rightsize` strategy."""

from dsm.core.model.plan import Plan
from dsm.core.model.snapshot import Snapshot
from dsm.core.strategies.rightsize.parameters import HISTORY_S, RightsizeParameters
from dsm.core.strategies.rightsize.ratios import reclaim, restore
from dsm.core.strategies.rightsize.resize import resize

__all__ = ["HISTORY_S", "RightsizeParameters", "rightsize"]

_METHODS = {"resize": resize, "reclaim": reclaim, "restore": restore}


def rightsize(snapshot: Snapshot, parameters: RightsizeParameters) -> Plan:
    """Get back what servers reserve and never use."""
    return _METHODS[parameters.method](snapshot, parameters)
