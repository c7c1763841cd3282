"""Further hosts to try for a server whose needs only Nova's scheduler can judge."""

import copy

import numpy as np

from dsm.core.model.plan import Migrate, Plan
from dsm.core.model.resources import MEMORY_MB
from dsm.core.model.snapshot import Snapshot
from dsm.core.state import CloudState

MOST = 12  # Each refusal takes seconds, and leaves a record that the server's owner sees.


def add_alternatives(snapshot: Snapshot, plan: Plan) -> None:
    """Hosts that the rules allow once the whole plan has run, and that it does not unload."""
    servers, index, moves = snapshot.servers, snapshot.server_index, plan.of(Migrate)
    doubtful = [move for move in moves if servers[index[move.server]].needs_scheduler]
    if not doubtful:
        return
    cloud = CloudState(snapshot)
    for step in plan.steps:
        cloud.apply(copy.copy(step))
    open_hosts = cloud.in_service.copy()
    open_hosts[[snapshot.host_index[move.source] for move in moves]] = False
    hosts = np.flatnonzero(open_hosts)
    # Hosts are set up for such servers in batches, so one that has any is the best bet.
    has_such = snapshot.sum_by_host(np.array([s.needs_scheduler for s in servers], float)) > 0
    for move in doubtful:
        server = servers[index[move.server]]
        allowed = hosts[cloud.allowed(server, hosts)]
        keys = cloud.free[MEMORY_MB, allowed], cloud.preference(server, allowed), has_such[allowed]
        move.alternatives = list(map(cloud.name, allowed[np.lexsort(keys)][::-1][:MOST]))
