"""Say why a server moves or stays."""

from typing import Any

from dsm.core import strategies
from dsm.core.enforcement import restricted
from dsm.core.errors import InvalidInput
from dsm.core.model.plan import Migrate
from dsm.core.model.snapshot import Snapshot
from dsm.core.reasons import Move, Reason
from dsm.core.strategies.migration.parameters import BalanceParameters
from dsm.core.strategies.migration.planner import Planner


def why(snapshot: Snapshot, server_id: str, strategy: str, /, **parameters: Any) -> Reason:
    plan = strategies.plan(snapshot, strategy, **parameters)
    settings = strategies.STRATEGIES[strategy].parameters.parse(parameters)
    if not isinstance(settings, BalanceParameters):
        raise InvalidInput(f"`{strategy}` moves no server. Ask about balance or consolidate.")
    for move in plan.of(Migrate):
        if move.server == server_id:
            return Move.IT_MOVES(host=move.destination, cause=move.reason)

    cold = strategy == "consolidate" and snapshot.settings.consolidate_stopped_servers
    cloud, server = Planner(restricted(snapshot), settings, cold), snapshot.server_index[server_id]
    if cause := cloud.why_stays(server) or cloud.keep_to_budget("relief"):
        return Move.IT_STAYS(cause=cause)
    host = int(snapshot.placement[server])
    name = cloud.name(host)
    for note in plan.notes:
        if note.subject == name:
            return Move.IT_STAYS_ON(host=name, note=note.reason)
    if any(move.source == name for move in plan.of(Migrate)):
        return Move.IT_STAYS(cause=Move.OTHERS_ARE_CHEAPER(host=name))
    return Move.IT_STAYS(cause=Move.HOST_IS_FINE(host=name, load=cloud.describe(host)))
