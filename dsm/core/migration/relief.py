"""Move servers off hot hosts, for as long as a move is worth its price."""

from typing import NamedTuple

import numpy as np

from dsm.core.migration import trigger, value
from dsm.core.migration.destination import spin_roulette, widening
from dsm.core.migration.load import CPU, LEVEL, MEMORY
from dsm.core.migration.projection import Projection
from dsm.core.model.usage import Indexes


class Move(NamedTuple):
    server: int
    destination: int


def relieve(cloud: Projection, *, may_wake: bool) -> Indexes:
    """Relieve the hottest host first. Return the hosts that were hot."""
    hot_hosts = trigger.hot_hosts(cloud)
    cloud.receives[hot_hosts] = cloud.settled[hot_hosts] = False
    for hot in hot_hosts.tolist():
        reason = f"{cloud.name(hot)} is hot, with {cloud.describe(hot)} expected"
        while cloud.moves_left and (is_hot(cloud, hot) or value.is_half_done(cloud, hot)):
            movable = [server for server in cloud.residents[hot] if not cloud.why_stays(server)]
            if not movable:
                break
            servers = np.array(movable)
            move = _choose(cloud, hot, servers, np.flatnonzero(cloud.receives))
            if move is None and may_wake:
                move = _wake_a_host(cloud, hot, servers, reason)
            if move is None:
                break
            cloud.reserve(*move)
            outcome = f"{cloud.name(move.destination)} goes to {cloud.describe(move.destination)}"
            cloud.migrate(*move, f"{reason}; {outcome}.")
        if is_hot(cloud, hot, margin=0):
            _keep_a_refuge(cloud, hot)
    return hot_hosts


def is_hot(cloud: Projection, host: int, margin: float | None = None) -> bool:
    margin = cloud.policy.hot_margin if margin is None else margin
    return bool(cloud.pressure(np.array([host]), margin)[0] > 1)


def _choose(cloud: Projection, hot: int, servers: Indexes, hosts: Indexes) -> Move | None:
    """Of the moves that gain most, Ui picks the server and the roulette its destination."""
    worth = value.worth(cloud, hot, servers)
    if worth.max() <= 0:
        return None
    shortlist = cloud.policy.shortlist
    use = cloud.load.servers[LEVEL].take(servers, axis=1)
    disk_mb = [1024 * cloud.snapshot.servers[server].copied_disk_gb for server in servers]
    by_ui = np.argsort(-use[CPU] / (use[MEMORY] + disk_mb + 1), kind="stable")
    for candidates in widening(cloud, hosts):
        gains = value.gains(cloud, servers, worth, candidates)
        # Nova's rules only ever lower a gain, so those that cannot make the list go unchecked.
        best, top = gains.max(axis=1), 0.0
        for row in np.argsort(-best):
            if best[row] <= shortlist * top:
                break
            gains[row] *= value.suitability(cloud, servers[row], candidates, gains[row] > 0)
            best[row] = gains[row].max()
            top = max(top, best[row])
        if top > 0:
            row = by_ui[best[by_ui] > shortlist * top][0]
            finalists = candidates[gains[row] > shortlist * best[row]]
            return Move(int(servers[row]), spin_roulette(cloud, servers[row], finalists))
    return None


def _keep_a_refuge(cloud: Projection, hot: int) -> None:
    """Do not drain or fill the host that a server will need once its rest is over."""
    servers = cloud.snapshot.servers
    resting = [
        server for server in cloud.residents[hot] if servers[server].id in cloud.rests.servers
    ]
    if resting and (move := _choose(cloud, hot, np.array(resting), np.flatnonzero(cloud.receives))):
        cloud.receives[move.destination] = cloud.settled[move.destination] = False


def _wake_a_host(cloud: Projection, hot: int, servers: Indexes, reason: str) -> Move | None:
    """A host costs far more than a move, so wake one only for a clear or a general overload."""
    if not (is_hot(cloud, hot, -cloud.policy.wake_margin) or _is_crowded(cloud, hot, servers[0])):
        return None
    parked = cloud.wakeable()
    pays = value.gains(cloud, servers, value.worth(cloud, hot, servers), parked) > 0
    useful = [
        value.suitability(cloud, s, parked, row) for s, row in zip(servers, pays, strict=True)
    ]
    move = _choose(cloud, hot, servers, parked[np.any(useful, axis=0)][:1])
    if move is not None:
        cloud.wake(move.destination, f"{reason}, and no host that is awake can relieve it.")
    return move


def _is_crowded(cloud: Projection, hot: int, server: int) -> bool:
    """Whether the hosts that the server is confined to are too full on average."""
    policy = cloud.policy
    confinement = cloud.rules.confinement(cloud.snapshot.servers[server])
    peers = np.union1d(np.flatnonzero(cloud.awake & confinement), hot)
    return bool(
        cloud.pressure(peers, policy.wake_margin).mean() > 1
        # Under spiky load that comes late, since each standard deviation is wide.
        or cloud.pressure(peers, policy.drain_margin).mean() > policy.crowding
    )
