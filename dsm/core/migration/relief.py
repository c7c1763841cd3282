"""Move servers off hot hosts, for as long as a move is worth its price."""

from typing import NamedTuple

import numpy as np

from dsm.core.migration import trigger
from dsm.core.migration.destination import spin_roulette, widening
from dsm.core.migration.load import CPU, LEVEL, MEMORY
from dsm.core.migration.projection import Projection
from dsm.core.usage import Floats, Indexes

LAST_RESORT = 1e-6  # Scales the gain of a move that a soft group would rather not have.


class Move(NamedTuple):
    server: int
    destination: int


def relieve(cloud: Projection, *, may_wake: bool) -> Indexes:
    """Relieve the hottest host first. Return the hosts that were hot."""
    hot_hosts = trigger.hot_hosts(cloud)
    cloud.receives[hot_hosts] = cloud.settled[hot_hosts] = False
    for hot in hot_hosts.tolist():
        reason = f"{cloud.name(hot)} is hot, with {cloud.describe(hot)} expected"
        while cloud.moves_left and is_hot(cloud, hot):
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
    return hot_hosts


def is_hot(cloud: Projection, host: int, margin: float | None = None) -> bool:
    margin = cloud.policy.hot_margin if margin is None else margin
    return bool(cloud.pressure(np.array([host]), margin)[0] > 1)


def _choose(cloud: Projection, hot: int, servers: Indexes, hosts: Indexes) -> Move | None:
    """Of the moves that gain most, Ui picks the server and the roulette its destination."""
    shortlist = cloud.policy.shortlist
    for candidates in widening(cloud, hosts):
        gains = _gains(cloud, hot, servers, candidates)
        best = gains.max(axis=1)
        if best.max() > 0:
            use = cloud.load.servers[LEVEL].take(servers, axis=1)
            ui = use[CPU] / (use[MEMORY] + 1)
            row = np.where(best > shortlist * best.max(), ui, -1).argmax()
            server = int(servers[row])
            finalists = candidates[gains[row] > shortlist * best[row]]
            return Move(server, spin_roulette(cloud, server, finalists))
    return None


def _gains(cloud: Projection, hot: int, servers: Indexes, hosts: Indexes) -> Floats:
    """For each server and host, the overload that the move saves less its price; 0 if barred."""
    load, limits, source = cloud.load, cloud.limits, np.array([hot])
    saved = limits.overload(load.of(source), source) - limits.overload(
        load.without(hot, servers), source
    )
    before = load.of(hosts)
    after = before[:, :, None, :] + load.servers[..., servers, None]
    caused = limits.overload(after, hosts) - limits.overload(before, hosts)
    gains = ((saved - cloud.prices[servers])[:, None] - caused).clip(0)
    gains *= (limits.pressure(after, hosts) <= 1) & limits.fits(after, hosts)

    for row in np.flatnonzero(gains.any(axis=1)):
        server = cloud.snapshot.servers[servers[row]]
        gains[row] *= cloud.rules.allows(server, hosts)
        if cloud.rules.groups(server) and gains[row].any():
            preference = cloud.rules.preference(server, hosts)
            best = preference[gains[row] > 0].max()
            worse = best < cloud.rules.preference(server, source)[0]
            gains[row] *= (preference == best) * (LAST_RESORT if worse else 1)
    return gains


def _wake_a_host(cloud: Projection, hot: int, servers: Indexes, reason: str) -> Move | None:
    """A host costs far more than a move, so wake one only for a clear or a general overload."""
    policy = cloud.policy
    peers = np.flatnonzero(
        cloud.awake & cloud.rules.confinement(cloud.snapshot.servers[servers[0]])
    )
    crowded = len(peers) == 0 or cloud.pressure(peers, policy.crowd * policy.hot_margin).mean() > 1
    if not (crowded or is_hot(cloud, hot, policy.wake_margin * bool(policy.hot_margin))):
        return None
    parked = cloud.wakeable()
    useful = parked[_gains(cloud, hot, servers, parked).any(axis=0)]
    move = _choose(cloud, hot, servers, useful[:1])
    if move is not None:
        cloud.wake(move.destination, f"{reason}, and no host that is awake can relieve it.")
    return move
