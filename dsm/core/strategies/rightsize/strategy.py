"""The `rightsize` strategy."""

from dsm.core.model.plan import Plan
from dsm.core.model.snapshot import Snapshot
from dsm.core.reasons import Sizing
from dsm.core.strategies.rightsize.parameters import HISTORY_S, RightsizeParameters
from dsm.core.strategies.rightsize.ratios import reclaim, restore
from dsm.core.strategies.rightsize.resize import resize

__all__ = ["HISTORY_S", "RightsizeParameters", "rightsize"]

# Each with what it means when there is nothing else to say.
_METHODS = {
    "resize": (resize, "servers", Sizing.NOTHING_TO_RESIZE),
    "reclaim": (reclaim, "hosts", Sizing.NO_RATIO_IN_SCOPE),
    "restore": (restore, "hosts", Sizing.NOTHING_TO_RESTORE),
}


def rightsize(snapshot: Snapshot, parameters: RightsizeParameters) -> Plan:
    """Get back what servers reserve and never use."""
    method, subject, all_is_well = _METHODS[parameters.method]
    plan = method(snapshot, parameters)
    if not (plan.steps or plan.notes):
        plan.note(subject, all_is_well())
    return plan
