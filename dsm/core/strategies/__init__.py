"""The strategies by name. Every interface comes in through `plan`."""

from collections.abc import Callable
from typing import Any, NamedTuple

from dsm.core import ordering
from dsm.core.alternatives import add_alternatives
from dsm.core.enforcement import restricted, within_limits
from dsm.core.errors import InvalidInput
from dsm.core.load.moments import HISTORY_S
from dsm.core.model.plan import Plan
from dsm.core.model.snapshot import Snapshot
from dsm.core.parameters import Parameters
from dsm.core.strategies.balance import balance
from dsm.core.strategies.consolidate import consolidate
from dsm.core.strategies.evacuate import EvacuateParameters, evacuate
from dsm.core.strategies.make_room import MakeRoomParameters, make_room
from dsm.core.strategies.migration.parameters import BalanceParameters, ConsolidateParameters
from dsm.core.strategies.rightsize import strategy as sizing
from dsm.core.strategies.scale import strategy as scaling


class Strategy(NamedTuple):
    run: Callable[[Snapshot, Any], Plan]
    parameters: type[Parameters]
    history_s: float  # How far back its snapshot should reach.
    requested: bool = False  # An operator asks for each run, so no budget holds it.

    def decide(self, snapshot: Snapshot, parameters: Parameters) -> Plan:
        seen = restricted(snapshot, self.requested)
        plan = within_limits(snapshot, lambda: self.run(seen, parameters), self.requested)
        plan.notes += snapshot.notes
        add_alternatives(seen, plan)
        ordering.take_turns(snapshot, plan)
        return plan


STRATEGIES = {
    "balance": Strategy(balance, BalanceParameters, HISTORY_S),
    "consolidate": Strategy(consolidate, ConsolidateParameters, HISTORY_S),
    "evacuate": Strategy(evacuate, EvacuateParameters, HISTORY_S, requested=True),
    "make_room": Strategy(make_room, MakeRoomParameters, HISTORY_S, requested=True),
    "rightsize": Strategy(sizing.rightsize, sizing.RightsizeParameters, sizing.HISTORY_S),
    "scale": Strategy(scaling.scale, scaling.ScaleParameters, scaling.HISTORY_S),
}


def plan(snapshot: Snapshot, strategy: str, /, **parameters: Any) -> Plan:
    """Decide what to do with the cloud in `snapshot`. This changes nothing."""
    if strategy not in STRATEGIES:
        raise InvalidInput(f"Unknown strategy `{strategy}`. Try {', '.join(STRATEGIES)}.")
    chosen = STRATEGIES[strategy]
    return chosen.decide(snapshot, chosen.parameters.parse(parameters))
