"""Say in a sentence why a server moves or stays."""

from typing import Any

from dsm.core import strategies
from dsm.core.errors import InvalidInput
from dsm.core.migration import trigger
from dsm.core.migration.parameters import BalanceParameters
from dsm.core.migration.projection import Projection
from dsm.core.model.plan import Migrate
from dsm.core.model.snapshot import Snapshot


def why(snapshot: Snapshot, server_id: str, strategy: str, /, **parameters: Any) -> str:
    plan = strategies.plan(snapshot, strategy, **parameters)
    settings = strategies.STRATEGIES[strategy].parameters.parse(parameters)
    if not isinstance(settings, BalanceParameters):
        raise InvalidInput(f"`{strategy}` moves no server. Ask about balance or consolidate.")
    for move in plan.of(Migrate):
        if move.server == server_id:
            return f"It moves to {move.destination}: {move.reason}"

    cloud, server = Projection(snapshot, settings), snapshot.server_index[server_id]
    if reason := cloud.why_stays(server):
        return f"It stays: {reason}."
    host = int(snapshot.placement[server])
    name = cloud.name(host)
    for note in plan.notes:
        if note.subject == name:
            return f"It stays on {name}. {note.text}"
    if host in trigger.hot_hosts(cloud):
        return f"It stays: {name} is hot, but moving other servers relieves it for less."
    verdict = "is not hot" if strategy == "balance" else "is neither hot nor to be drained"
    return f"It stays: {name}, with {cloud.describe(host)} expected, {verdict}."
