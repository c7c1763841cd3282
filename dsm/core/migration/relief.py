"""Move servers off hot hosts, for as long as a move is worth its price."""

from typing import NamedTuple

import numpy as np

from dsm.core.migration import trigger
from dsm.core.migration.destination import spin_roulette, widening
from dsm.core.migration.load import CPU, LEVEL, MEMORY
from dsm.core.migration.projection import Projection
from dsm.core.usage import Floats, Indexes, Mask

# Prices suit a host of up to this many servers. On one of more, each move can only save less.
USUAL_SERVERS = 30
LAST_RESORT = 1e-6  # Scales the gain of a move that a soft group would rather not have.


class Move(NamedTuple):
    server: int
    destination: int


def relieve(cloud: Projection, *, may_wake: bool) -> Indexes:
    """Relieve the hottest host first. Return the hosts that were hot."""
    hot_hosts = trigger.hot_hosts(cloud)
    cloud.receives[hot_hosts] = cloud.settled[hot_hosts] = False
    cloud.receives &= ~trigger.over_just_now(cloud)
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
        if is_hot(cloud, hot, margin=0):
            _keep_a_refuge(cloud, hot)
    return hot_hosts


def is_hot(cloud: Projection, host: int, margin: float | None = None) -> bool:
    margin = cloud.policy.hot_margin if margin is None else margin
    return bool(cloud.pressure(np.array([host]), margin)[0] > 1)


def _choose(cloud: Projection, hot: int, servers: Indexes, hosts: Indexes) -> Move | None:
    """Of the moves that gain most, Ui picks the server and the roulette its destination."""
    shortlist = cloud.policy.shortlist
    use = cloud.load.servers[LEVEL].take(servers, axis=1)
    by_ui = np.argsort(-use[CPU] / (use[MEMORY] + 1), kind="stable")
    for candidates in widening(cloud, hosts):
        gains = _gains(cloud, hot, servers, candidates)
        # Nova's rules only ever lower a gain, so those that cannot make the list go unchecked.
        best, top = gains.max(axis=1), 0.0
        for row in np.argsort(-best):
            if best[row] <= shortlist * top:
                break
            gains[row] *= _suitability(cloud, servers[row], candidates, gains[row] > 0)
            best[row] = gains[row].max()
            top = max(top, best[row])
        if top > 0:
            row = by_ui[best[by_ui] > shortlist * top][0]
            finalists = candidates[gains[row] > shortlist * best[row]]
            return Move(int(servers[row]), spin_roulette(cloud, servers[row], finalists))
    return None


def _gains(cloud: Projection, hot: int, servers: Indexes, hosts: Indexes) -> Floats:
    """By server and host, the overload that a move saves less its price; 0 if it does not pay."""
    load, limits, source = cloud.load, cloud.limits, np.array([hot])
    relieved = limits.overload(load.without(hot, servers), source)
    saved = limits.overload(load.of(source), source) - relieved
    before = load.of(hosts)
    after = before[:, :, None, :] + load.servers[..., servers, None]
    caused = limits.overload(after, hosts) - limits.overload(before, hosts)
    prices = cloud.prices[servers] * min(1, USUAL_SERVERS / len(cloud.residents[hot]))
    gains = np.maximum((saved - prices)[:, None] - caused, 0)
    return gains * ((limits.pressure(after, hosts) <= 1) & limits.fits(after, hosts))


def _suitability(cloud: Projection, server: int, hosts: Indexes, pays: Mask) -> Floats | Mask:
    """Keep the hosts that Nova allows and that the server's soft groups like best."""
    record = cloud.snapshot.servers[server]
    allowed = pays & cloud.rules.allows(record, hosts)
    if not (cloud.rules.groups(record) and allowed.any()):
        return allowed
    preference = cloud.rules.preference(record, hosts)
    best = preference[allowed].max()
    at_home = cloud.rules.preference(record, cloud.snapshot.placement[[server]])[0]
    return (allowed & (preference == best)) * (LAST_RESORT if best < at_home else 1.0)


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
    margin = cloud.policy.wake_margin
    confinement = cloud.rules.confinement(cloud.snapshot.servers[servers[0]])
    peers = np.union1d(np.flatnonzero(cloud.awake & confinement), hot)
    if not (is_hot(cloud, hot, -margin) or cloud.pressure(peers, margin).mean() > 1):
        return None
    parked = cloud.wakeable()
    pays = _gains(cloud, hot, servers, parked) > 0
    useful = [_suitability(cloud, s, parked, row) for s, row in zip(servers, pays, strict=True)]
    move = _choose(cloud, hot, servers, parked[np.any(useful, axis=0)][:1])
    if move is not None:
        cloud.wake(move.destination, f"{reason}, and no host that is awake can relieve it.")
    return move
