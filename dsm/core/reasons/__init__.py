"""Every reason that DSM gives, and the one place where each is worded."""

from dsm.core.reasons.actions import Lasting, Outcome, Recording
from dsm.core.reasons.base import Code, Reason
from dsm.core.reasons.cloud import Fixed, Switch, Unread
from dsm.core.reasons.containers import Container
from dsm.core.reasons.limits import Held
from dsm.core.reasons.migration import Move
from dsm.core.reasons.placement import Placing
from dsm.core.reasons.room import Room
from dsm.core.reasons.rules import Rule
from dsm.core.reasons.scaling import Scaling
from dsm.core.reasons.sizing import Sizing

__all__ = [
    "Code",
    "Container",
    "Fixed",
    "Held",
    "Lasting",
    "Move",
    "Outcome",
    "Placing",
    "Reason",
    "Recording",
    "Room",
    "Rule",
    "Scaling",
    "Sizing",
    "Switch",
    "Unread",
]
