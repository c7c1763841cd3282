"""Move servers off hot hosts, for as long as a move is worth its cost."""

import functools
import itertools

import numpy as np

from dsm.core.load.forecast import MOMENTS
from dsm.core.load.risk import Thresholds
from dsm.core.load.samples import CPU, MEMORY
from dsm.core.model.usage import Floats, Indexes
from dsm.core.reasons import Move
from dsm.core.search import choose_host, widening
from dsm.core.strategies.migration import trigger
from dsm.core.strategies.migration.planner import Planner
from dsm.core.strategies.migration.roulette import roulette

# Once a host is over the threshold, cost hardly bars a move: it only says which goes first.
URGENT_DISCOUNT = 0.1
LAST_RESORT = 1e-6  # Scales the gain of a move that a soft group would rather not have.
CHAIN_ATTEMPTS = 4  # Pairs of a server and a host, for each chain that is sought.


def relieve(cloud: Planner, *, may_wake: bool = False) -> Indexes:
    """Relieve the hottest host first. Return the hosts that were hot."""
    hot_hosts = trigger.hot_hosts(cloud)
    if cloud.tuning.lower_threshold is not None:  # As published, only normal hosts receive.
        low = trigger.low_hosts(cloud) & ~cloud.was_woken
        cloud.accepts &= ~low
    for hot in hot_hosts.tolist():
        relief = Relief(cloud, hot)
        while cloud.moves_left and len(servers := cloud.movable(hot)):
            if not (
                relief.move(servers)
                or (may_wake and relief.move_to_a_parked_host(servers))
                or relief.move_past_the_memory_threshold(servers)
                or relief.move_others_aside(servers)
            ):
                break
        if trigger.is_over(cloud, hot):
            cloud.drainable[hot] = False
            relief.reserve_a_destination()
    return hot_hosts


class Relief:
    """The ways to relieve one host. Each plans a move if one pays, and says whether it did."""

    def __init__(self, cloud: Planner, hot: int) -> None:
        self._cloud, self._hot = cloud, hot
        self._why = trigger.why_hot(cloud, hot)
        self._unit_cost = cloud.tuning.move_cost / max(len(cloud.residents[hot]), 1)
        self._weights = cloud.thresholds.weights.copy()
        if len(moments := cloud.load[hot, MOMENTS]):  # One spike moves nothing.
            self._weights[MOMENTS][moments.argmax()] = 0

    def move(self, servers: Indexes, thresholds: Thresholds | None = None) -> bool:
        choice = self._choose(servers, thresholds or self._cloud.thresholds)
        if choice:
            self._migrate(*choice)
        return bool(choice)

    def move_to_a_parked_host(self, servers: Indexes) -> bool:
        """A host costs far more than a move, so only a serious risk wakes one."""
        cloud = self._cloud
        if not self._is_serious():
            return False
        parked = np.array(cloud.parked(np.unique(np.concatenate(self._eligible(servers)))), np.intp)
        pays = self._gains(servers, self._benefits(servers), parked, cloud.thresholds) > 0
        for row, server in zip(pays, servers, strict=True):
            row &= cloud.allowed(cloud.snapshot.servers[server], parked)
        for host in parked[pays.any(axis=0)][:1].tolist():
            with cloud.trial() as trial:
                cloud.wake(host, Move.WOKEN_FOR_RELIEF(cause=self._why))
                if self.move(servers):
                    trial.commit()
            return trial.committed
        return False

    def move_past_the_memory_threshold(self, servers: Indexes) -> bool:
        """Memory that is well used slows nobody, and a lack of CPU does."""
        cloud = self._cloud
        if cloud.tuning.blends or cloud.relative(self._hot)[CPU] <= 1:
            return False
        return self.move(servers, cloud.lenient_thresholds)

    def move_others_aside(self, servers: Indexes) -> bool:
        """Make room on a host that has none, if need be by trading servers with it."""
        cloud = self._cloud
        if cloud.tuning.blends or cloud.moves_left < 2 or not self._is_serious():
            return False
        benefits = self._benefits(servers)
        ranked = np.argsort(-benefits / cloud.effort[servers], kind="stable")
        pairs = [
            (rank + place, server, host)
            for rank, server in enumerate(servers[ranked[benefits[ranked] > 0]].tolist())
            if rank < CHAIN_ATTEMPTS
            for place, host in enumerate(self._least_at_risk(server))
        ]
        return any(self._chain(server, host) for _, server, host in sorted(pairs)[:CHAIN_ATTEMPTS])

    def reserve_a_destination(self) -> None:
        """Do not drain or fill the host that a server will need once its cooldown is over."""
        cloud, cooling = self._cloud, self._cloud.cooldowns.servers
        waiting = [s for s in cloud.residents[self._hot] if cloud.snapshot.servers[s].id in cooling]
        if waiting and (choice := self._choose(np.array(waiting), cloud.thresholds)):
            cloud.accepts[choice[1]] = cloud.drainable[choice[1]] = False

    def _is_serious(self) -> bool:
        cloud = self._cloud
        risk = cloud.thresholds.risk(cloud.relative(self._hot), self._weights)
        return bool(risk > cloud.tuning.wake_risk) or trigger.is_over(cloud, self._hot)

    def _cost(self, servers: Indexes | int) -> Floats:
        discount = URGENT_DISCOUNT if trigger.is_over(self._cloud, self._hot) else 1
        return discount * self._unit_cost * self._cloud.effort[servers]

    def _benefits(self, servers: Indexes) -> Floats:
        """The risk that each server's leaving would remove, less the cost of its move."""
        cloud, thresholds = self._cloud, self._cloud.thresholds
        left = thresholds.relative(
            cloud.load[self._hot] - cloud.forecast.servers[servers], self._hot
        )
        before = thresholds.risk(cloud.relative(self._hot), self._weights)
        return before - thresholds.risk(left, self._weights) - self._cost(servers) - 1e-6

    def _gains(
        self, servers: Indexes, benefits: Floats, hosts: Indexes, thresholds: Thresholds
    ) -> Floats:
        """By server and host, the benefit less the risk that the move adds; 0 if it does not pay."""
        return np.maximum(
            benefits[:, None] - added_risk(self._cloud, servers, hosts, thresholds), 0
        )

    def _choose(self, servers: Indexes, thresholds: Thresholds) -> tuple[int, int] | None:
        """Of the moves that gain most for their cost, Ui picks the server, the roulette its host."""
        cloud, shortlist = self._cloud, self._cloud.tuning.shortlist
        benefits = self._benefits(servers)
        servers, benefits = servers[benefits > 0], benefits[benefits > 0]
        if not len(servers):
            return None
        ui = cloud.forecast.servers[servers, CPU] / (cloud.costs.held_mb[servers] + 1)
        samples = (widening(hosts, cloud.random) for hosts in self._eligible(servers))
        for sample in itertools.zip_longest(*samples, fillvalue=np.empty(0, np.intp)):
            hosts = np.unique(np.concatenate(sample))
            hosts = hosts[cloud.accepts[hosts] & (hosts != self._hot)]
            rates = self._gains(servers, benefits, hosts, thresholds)
            rates /= cloud.effort[servers, None]
            # Nova's rules only ever lower a gain, so those that cannot make the list go unchecked.
            best, top = rates.max(axis=1, initial=0), 0.0
            for row in np.argsort(-best):
                if best[row] <= shortlist * top:
                    break
                rates[row] *= self._suitability(servers[row], hosts, rates[row] > 0)
                best[row] = rates[row].max()
                top = max(top, best[row])
            if top > 0:
                row = np.where(best > shortlist * top, ui, -1).argmax()
                finalists = hosts[rates[row] > shortlist * best[row]]
                draw = roulette(cloud, servers[row], finalists)
                return int(servers[row]), int(finalists[draw.argmin()])
        return None

    def _eligible(self, servers: Indexes) -> list[Indexes]:
        records = (self._cloud.snapshot.servers[server] for server in servers.tolist())
        return list({id(e): e for e in map(self._cloud.constraints.eligible, records)}.values())

    def _suitability(self, server: int, hosts: Indexes, pays: Floats) -> Floats:
        """Keep the hosts that Nova allows and that the server's soft groups like best."""
        cloud, record = self._cloud, self._cloud.snapshot.servers[server]
        allowed = pays & cloud.allowed(record, hosts)
        if not (cloud.groups(record) and allowed.any()):
            return allowed
        *preference, at_home = cloud.preference(record, np.append(hosts, self._hot))
        best = np.compress(allowed, preference).max()
        return (allowed & (preference == best)) * (LAST_RESORT if best < at_home else 1.0)

    def _migrate(self, server: int, host: int, after: list[int] | None = None) -> None:
        self._cloud.migrate(server, host, Move.RELIEVES(cause=self._why), after or [])
        self._cloud.assign(self._cloud.drainable, self._hot, False)

    def _least_at_risk(self, server: int) -> list[int]:
        cloud, record = self._cloud, self._cloud.snapshot.servers[server]
        hosts = next(widening(cloud.constraints.eligible(record), cloud.random))
        hosts = hosts[cloud.accepts[hosts] & cloud.suits(record, hosts)]
        after = cloud.thresholds.relative(cloud.load[hosts] + cloud.forecast.servers[server], hosts)
        order = np.lexsort((after[:, CPU], cloud.thresholds.risk(after)))
        return hosts[order[:CHAIN_ATTEMPTS]].tolist()

    def _chain(self, server: int, host: int) -> bool:
        """Move servers off `host` until it can take `server`, and keep that if it all pays."""
        cloud, thresholds = self._cloud, self._cloud.thresholds
        record, target, mover = cloud.snapshot.servers[server], np.array([host]), np.array([server])
        gain, after = self._benefits(mover)[0], []
        why = Move.MAKES_WAY(server=record.label, host=cloud.name(host), cause=self._why)
        with cloud.trial() as trial:
            gain += thresholds.risk(cloud.relative(host))
            # In a trade, the hot host takes a server in view of the one that it will lose.
            staying = cloud.load[self._hot] - cloud.forecast.servers[server]
            while cloud.moves_left > 1 and len(after) < CHAIN_ATTEMPTS:
                if not (aside := self._aside(server, host, staying)):
                    break
                other, destination, risk = aside
                gain -= risk + self._cost(other)
                after.append(cloud.migrate(other, destination, why, []))
                staying = cloud.load[self._hot] - cloud.forecast.servers[server]
                added = added_risk(cloud, mover, target, thresholds)[0, 0]
                if added < np.inf and cloud.allowed(record, target)[0]:
                    if gain > added + thresholds.risk(cloud.relative(host)):
                        self._migrate(server, host, after)
                        trial.commit()
                    break
        return trial.committed

    def _aside(self, server: int, host: int, staying: Floats) -> tuple[int, int, float] | None:
        """The server whose leaving does most to let `server` in, its new host, and the risk there."""
        cloud, thresholds = self._cloud, self._cloud.thresholds
        others, demand = cloud.movable(host), cloud.resources.demand
        arrived = cloud.load[host] + cloud.forecast.servers[server]
        excess = (arrived - thresholds.limits[host])[: MOMENTS.start]
        short = np.append(demand[:, server] - cloud.free[:, host], excess)
        frees = np.hstack([demand[:, others].T, cloud.forecast.servers[others, : MOMENTS.start]])
        lacking = short > 0
        left = (1 - frees[:, lacking] / short[lacking]).clip(0).sum(axis=1)
        helps = left < lacking.sum() if lacking.any() else np.ones(len(others), bool)
        risk_left = thresholds.risk(
            thresholds.relative(arrived - cloud.forecast.servers[others], host)
        )
        size = cloud.forecast.servers[others, CPU]
        order = np.lexsort((size, (risk_left + self._cost(others)).round(2), left))
        for other in others[order[helps[order]]][: 2 * CHAIN_ATTEMPTS].tolist():
            score = functools.partial(self._risk_of_taking, other, staying)
            record = cloud.snapshot.servers[other]
            hosts = next(widening(cloud.constraints.eligible(record), cloud.random))
            destination = choose_host(cloud, record, np.union1d(hosts, self._hot), score)
            if destination is not None:
                return other, destination, float(score(np.array([destination]))[0])
        return None

    def _risk_of_taking(self, server: int, staying: Floats, hosts: Indexes) -> Floats:
        cloud, thresholds = self._cloud, self._cloud.thresholds
        risks = added_risk(cloud, np.array([server]), hosts, thresholds)[0]
        risks[~cloud.accepts[hosts]] = np.inf
        loads = np.array([staying, staying + cloud.forecast.servers[server]])
        before, after = thresholds.risk(thresholds.relative(loads, self._hot))
        memory_mb = cloud.load[self._hot, MEMORY] + cloud.forecast.servers[server, MEMORY]
        fits = memory_mb <= thresholds.usable[self._hot, MEMORY] and cloud.accepts[self._hot]
        risks[hosts == self._hot] = after - before if fits else np.inf
        return risks


def added_risk(cloud: Planner, servers: Indexes, hosts: Indexes, thresholds: Thresholds) -> Floats:
    """By server and host. Infinite where the server would take the host past a threshold now."""
    before = cloud.load[hosts]
    after = before + cloud.forecast.servers[servers, None]
    relative = thresholds.relative(after, hosts)
    added = thresholds.risk(relative) - thresholds.risk(thresholds.relative(before, hosts))
    return np.where(thresholds.admits(after, relative, hosts), added, np.inf)
