"""Find places for servers, with as few others as possible moved aside.

Largest first, a server goes where it fits. Where it fits nowhere, it goes to the host that seems
cheapest to clear, and those that make way are placed in turn. Then the search undoes what it did
on a few hosts and tries again, for as long as that pays ("ruin and recreate").
"""

from collections.abc import Collection, Sequence
from typing import cast

import numpy as np

from dsm.core.model.plan import Migrate
from dsm.core.model.resources import ROUNDING
from dsm.core.model.snapshot import NO_HOST
from dsm.core.model.usage import Floats, Indexes
from dsm.core.reasons import Reason, Room
from dsm.core.search import SAMPLE_SIZE, best_host, widening
from dsm.core.strategies.migration.draft import Draft
from dsm.core.strategies.migration.planner import Planner

MAX_DEPTH = 3  # A server makes way for one that makes way for another.
ATTEMPTS = 2  # Hosts to clear for one server, and servers to fail with on one host.
EFFORT = 5000  # Placements, beyond one for each server. It bounds the time in a cloud of any size.
FEW_HOSTS = 64  # Past this many, less of it goes into saving moves.
PATIENCE = 15  # Rounds without a gain, for each move that might be saved.
NOISE = 0.25  # How far the estimates are shaken from one round to the next.
BOLD = 4  # Times that, for those that say which hosts and gaps to try.
REROUTING = 0.4  # What it costs, in moves, to send elsewhere a server that moves anyway.


def send(cloud: Planner, server: int, host: int, reason: Reason, after: Sequence[int] = ()) -> None:
    """Plan one of a packer's moves, unless a rule on the way there forbids it."""
    if not cloud.allowed(cloud.snapshot.servers[server], np.array([host]))[0]:
        return
    is_known = cloud.samples.host_is_measured[host] or cloud.wakeable[host] or cloud.was_woken[host]
    if cloud.wakeable[host]:
        cloud.wake(host, Room.WOKEN_TO_RECEIVE())
    # Those that left the host may have done so for its load, which `after` does not follow.
    number = cloud.migrate(server, host, reason, [*after, *cloud.departures(host)])
    if not is_known:
        step = cast(Migrate, cloud.plan.steps[number])
        step.upper_threshold = step.expected_cpu = step.expected_memory = None


class Packer:
    def __init__(self, draft: Draft, servers: Sequence[int], preferred: Sequence[int] = ()) -> None:
        """`servers` must leave their hosts, or are new. `preferred` hosts are filled first."""
        self._draft, self._cloud, self._random = draft, draft.cloud, draft.cloud.random
        self._servers = np.array(servers, np.intp)
        self._is_wanted = np.zeros(len(draft.home), bool)
        self._is_wanted[self._servers] = True
        awake, parked = self._cloud.in_service, self._cloud.wakeable
        first = np.isin(self._cloud.all_hosts, preferred)
        tiers = awake & first, parked & first, awake & ~first, parked & ~first
        self._tiers = [np.flatnonzero(tier) for tier in tiers if tier.any()]
        self._hosts = np.flatnonzero(awake | parked)
        self._effort, self._noise, self._most_aside = 0, 0.0, np.inf

    def pack(self) -> bool:
        """Place those that are not placed yet, and say whether all could be."""
        draft, cloud = self._draft, self._cloud
        self._effort, self._noise, self._most_aside = EFFORT + len(self._servers), 0.0, np.inf
        for server in self._servers[draft.where[self._servers] == draft.home[self._servers]]:
            draft.put(int(server), NO_HOST)
        if not len(self._hosts):
            return not self._waiting()
        with cloud.trial() as trial:
            self._place_all(self._waiting(), MAX_DEPTH)
            if self._is_feasible():
                trial.commit()
        if not trial.committed:
            self._place_all(self._waiting(), 0)

        self._noise, best, rounds = NOISE, self._cost(), 0
        since_best = cloud.savepoint()
        # Many hosts offer so much choice that the first answer is seldom beaten.
        enough = self._effort - EFFORT * min(FEW_HOSTS / len(self._hosts), 1) ** 1.5
        while rounds < PATIENCE * (3 * best[0] + best[-1]):
            if self._effort <= (0 if best[0] else max(enough, 0)):
                break
            rounds, self._effort = rounds + 1, self._effort - 1
            self._most_aside = np.inf if best[0] else best[-1] + 1
            with cloud.trial() as trial:
                if not self._place_all(self._ruin(), MAX_DEPTH, best[0]):
                    continue
                cost = self._cost()
                # A draft that is only as good is a way to better ones, and is not kept in the end.
                if cost == best or (cost < best and self._is_feasible()):
                    trial.commit()
            if trial.committed and cost < best:
                best, rounds, since_best = cost, 0, cloud.savepoint()
        cloud.roll_back(since_best)
        return not self._waiting()

    def moves(self) -> list[tuple[int, int]]:
        """Each server that has a new host, and that host, in an order that has room for each."""
        draft, aside = self._draft, self._aside()
        cleared = set(draft.home[aside].tolist())
        placed = [s for s in self._servers.tolist() if draft.where[s] != NO_HOST]
        first = [server for server in placed if draft.where[server] not in cleared]
        last = [server for server in placed if draft.where[server] in cleared]
        ordered = first + (draft.in_order(aside.tolist()) or []) + last
        return [(server, int(draft.where[server])) for server in ordered]

    def _waiting(self) -> list[int]:
        return self._servers[self._draft.where[self._servers] == NO_HOST].tolist()

    def _aside(self) -> Indexes:
        moved = self._draft.moved()
        return moved[~self._is_wanted[moved]]

    def _cost(self) -> tuple[int, float, int]:
        waiting = self._waiting()
        return len(waiting), round(self._draft.sizes[waiting].sum(), 9), len(self._aside())

    def _is_feasible(self) -> bool:
        return self._draft.in_order(self._aside().tolist()) is not None

    def _ruin(self) -> list[int]:
        """Undo some or all of what was done on a few hosts. Returns who then needs a place."""
        draft, random, aside = self._draft, self._random, self._aside()
        used = draft.where[draft.moved()]
        hosts: set[int] = set()
        for choices in (draft.home[aside], used[used != NO_HOST]):
            if len(choices):
                hosts.update(choices[random.integers(len(choices), size=random.integers(1, 3))])
        servers = self._waiting()
        if len(servers) > ATTEMPTS:
            servers = random.permutation(servers)[:ATTEMPTS].tolist()
        for host in sorted(hosts):
            for server in draft.arrivals(host):
                draft.put(server, NO_HOST)
                servers.append(server)
        share = random.choice((0.5, 1))
        for server in aside.tolist():
            if draft.home[server] in hosts and random.random() < share:
                draft.put(server, int(draft.home[server]))
        return [server for server in servers if draft.where[server] == NO_HOST]

    def _place_all(self, servers: list[int], depth: int, may_fail: float = np.inf) -> bool:
        draft = self._draft
        sizes = draft.sizes[servers] * self._shake(len(servers))
        failed = None
        for server in np.array(servers, np.intp)[np.argsort(-sizes, kind="stable")].tolist():
            if draft.records[server] is failed or not self._place(server, depth):
                failed, may_fail = draft.records[server], may_fail - 1
                if may_fail < 0 or not self._is_wanted[server]:
                    return False
        for server in self._aside().tolist():  # A later change may have made its move needless.
            home = draft.home[[server]]
            if not draft.has_peers(server) and draft.fits(server, home)[0]:
                draft.put(server, int(home[0]))
        return True

    def _place(self, server: int, depth: int, chain: Collection[int] = ()) -> bool:
        """`chain` are those for which it makes way, which must not make way for it."""
        self._effort -= 1
        if self._most_aside < np.inf and len(self._aside()) > self._most_aside:
            return False
        if (host := self._host_with_room(server)) is not None:
            self._draft.put(server, host)
            return True
        for host in self._hosts_to_clear(server) if depth and self._effort > 0 else ():
            with self._cloud.trial() as trial:
                if self._force(server, host, depth - 1, (*chain, server)):
                    trial.commit()
                    return True
        return False

    def _host_with_room(self, server: int) -> int | None:
        """The least risk wins, and then the tightest fit, which keeps the large gaps."""
        draft, cloud, record = self._draft, self._cloud, self._draft.records[server]
        for tier in self._tiers:
            for sample in widening(tier, self._random):
                hosts = sample[draft.fits(server, sample)]
                if not len(hosts) or not len(hosts := draft.eligible(server, hosts)):
                    continue
                if draft.has_peers(server):
                    hosts = hosts[cloud.suits(record, hosts)]
                gap = draft.gaps(server, hosts)
                gap *= self._shake(len(hosts)) / (gap.max(initial=0) or 1)
                score = draft.risk(server, hosts) + 1e-3 * gap - 1e6 * (hosts == draft.home[server])
                if (host := best_host(cloud, record, hosts, score)) is not None:
                    return host
        return None

    def _hosts_to_clear(self, server: int) -> list[int]:
        """The cheapest, if each host gave up those guests that free most for what they cost."""
        draft = self._draft
        hosts = draft.eligible(server, self._hosts[self._hosts != draft.home[server]])
        short = draft.shortfall(server, hosts)
        if len(hosts) > SAMPLE_SIZE:
            nearest = np.argpartition(short @ draft.weights * self._shake(len(hosts)), SAMPLE_SIZE)
            hosts, short = hosts[nearest[:SAMPLE_SIZE]], short[nearest[:SAMPLE_SIZE]]
        if not len(hosts) or not len(guests := draft.guests(hosts.tolist())):
            return []
        by_number = np.argsort(hosts)
        row = by_number[hosts[by_number].searchsorted(draft.where[guests])]
        frees, price = self._frees(guests, short, row), self._prices(guests)
        order = np.argsort(row + 1 / (1 + frees / price))
        row, frees, price = row[order], frees[order], price[order]
        before = frees.cumsum() - frees
        before -= before[row.searchsorted(row)]
        # The last guest to leave counts partly by what is left to free, so that near misses win.
        share = ((1 - before) / np.maximum(frees, ROUNDING)).clip(0, 1)
        moves = np.bincount(row, price * (share + np.ceil(share - ROUNDING)) / 2, len(hosts))
        moves += ~self._cloud.suits(draft.records[server], hosts)
        moves[np.bincount(row, frees, len(hosts)) < 1 - ROUNDING] = np.inf
        cheapest = np.argsort(moves * self._shake(len(hosts), BOLD))[:ATTEMPTS]
        return hosts[cheapest[moves[cheapest] < np.inf]].tolist()

    def _force(self, server: int, host: int, depth: int, chain: Collection[int]) -> bool:
        draft, cloud, record = self._draft, self._cloud, self._draft.records[server]
        if not cloud.suits(record, np.array([host]))[0]:
            members = {member for group in cloud.groups(record) for member in group.members}
            rival = next((s for s in draft.guests([host]) if draft.records[s].id in members), None)
            if rival is None or rival in chain:
                return False
            draft.put(rival, NO_HOST)
            if not (self._place(rival, depth, chain) and cloud.suits(record, np.array([host]))[0]):
                return False
        draft.put(server, host)
        staying, needed = list(chain), draft.need[server] > ROUNDING
        while (short := np.maximum(-draft.room[host] - ROUNDING, 0) * needed).any():
            guests = draft.guests([host])
            guests = guests[(guests[:, None] != staying).all(axis=1)]
            frees = self._frees(guests, short[None], np.zeros(len(guests), np.intp))
            if not frees.any() or len(staying) > len(chain) + ATTEMPTS:
                return False
            # Of those that free enough, the smallest is the easiest to place.
            worth = (
                frees
                / self._prices(guests)
                * (1 - 1e-3 * draft.sizes[guests] / draft.sizes[server])
            )
            guest = int(guests[(worth * np.where(frees < 1, self._shake(len(guests)), 1)).argmax()])
            with cloud.trial() as trial:
                draft.put(guest, NO_HOST)
                if self._place(guest, depth, chain) and draft.where[guest] != host:
                    trial.commit()
                else:
                    staying.append(guest)
        return True

    def _frees(self, guests: Indexes, short: Floats, row: Indexes) -> Floats:
        """The share of its host's shortfall, in the given row, that each guest would free."""
        columns = short.any(axis=0)
        lacking = short[:, columns][row]
        freed = np.minimum(self._draft.need[:, columns][guests], lacking)
        lacks = lacking > 0
        shares = (freed / np.maximum(lacking, ROUNDING)).sum(axis=1)
        return np.where(lacks.any(axis=1), shares / np.maximum(lacks.sum(axis=1), 1), 1)

    def _prices(self, guests: Indexes) -> Floats:
        """About how many moves it takes to place each: more than one if no gap is large enough."""
        draft = self._draft
        gap = np.maximum(draft.room[self._hosts].max(axis=0), ROUNDING) / self._shake(1, BOLD)
        moves = np.ceil((draft.need[guests] / gap).max(axis=1)).clip(1, 100)
        return moves - (1 - REROUTING) * (draft.where[guests] != draft.home[guests])

    def _shake(self, count: int, times: float = 1) -> Floats:
        return 1 + times * self._noise * self._random.random(count)
