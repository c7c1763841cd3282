"""The cloud's state with its forecast load, and the steps that change both."""

import dataclasses
import functools
import math

import numpy as np

from dsm.core.limits import Limits
from dsm.core.load.cost import move_costs
from dsm.core.load.forecast import MOMENTS, NOW, Forecast
from dsm.core.load.risk import Risk, Thresholds
from dsm.core.load.samples import CPU, MAX_AGE, MEMORY, NETWORK, Samples
from dsm.core.model.activity import Purpose
from dsm.core.model.plan import Migrate, Park, Wake
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats, Indexes, Mask
from dsm.core.reasons import Move, Reason
from dsm.core.state import COLD, LIVE, CloudState
from dsm.core.strategies.migration.cooldown import Cooldowns
from dsm.core.strategies.migration.parameters import BalanceParameters
from dsm.core.tuning import WINDOW


class Planner(CloudState):
    """Hosts and servers go by their index in the snapshot."""

    def __init__(
        self, snapshot: Snapshot, parameters: BalanceParameters, cold: bool = False
    ) -> None:
        super().__init__(snapshot)
        self.parameters, self.tuning = parameters, parameters.constants
        self._states = LIVE + COLD * cold
        window = min(WINDOW, snapshot.host_use.cpu.shape[1])
        self.samples = Samples(snapshot, max(window, MAX_AGE + 1))
        self.forecast = Forecast(snapshot, self.samples, self.tuning)
        self.load = self.forecast.hosts
        self.thresholds = self._thresholds(parameters.memory_limit)
        # Packing keeps twice the margin of relief, so that it makes no host hot.
        self.risk = Risk(self.forecast.moments.weights, 2 * self.tuning.margin, self.tuning)
        # Draining fills a host to half the risk of one that stays at the threshold.
        self.fill_risk = self.risk.at_threshold / 2 + 1e-6
        self.costs = move_costs(snapshot, self.samples)
        seconds, flat = self.costs.seconds, self.tuning.flat_cost
        self._mean_s = seconds.mean() if len(seconds) else 0
        self.effort = flat + (1 - flat) * seconds / self._mean_s  # In average moves.
        self.cooldowns = Cooldowns(snapshot, parameters.rest_minutes)
        self.random = np.random.default_rng(parameters.seed)
        self._budget = {"moves": parameters.max_migrations}

        self.accepts: Mask = self.in_service & self.samples.host_is_measured
        self.accepts[self.cooldowns.destinations] = False
        # Not one that was woken lately, is hot, or awaits a server.
        self.drainable: Mask = self.in_service & ~self.cooldowns.hosts
        self.was_woken: Mask = np.zeros_like(self.in_service)
        for server, destination in self.arrivals:
            # The forecast counts a running move as done, but it may yet fail.
            self.accepts[snapshot.placement[server]] = self.drainable[destination] = False

    @property
    def moves_left(self) -> int:
        return self._budget["moves"]

    @property
    def lower_threshold(self) -> float | None:
        chosen = getattr(self.parameters, "lower_threshold", None)
        return self.tuning.lower_threshold if chosen is None else chosen

    @functools.cached_property
    def soon(self) -> Mask:
        """The moments that the next plan would be too late for: it may follow a full one."""
        settings = self.snapshot.settings
        moves = min(self.parameters.max_migrations, len(self.effort))
        plan_s = settings.wake_s + moves / settings.parallel_migrations * self._mean_s
        return self.forecast.moments.ahead_s <= min(2 * plan_s, self.tuning.horizon_s / 2)

    @functools.cached_property
    def risk_soon(self) -> Risk:
        if self.soon.all():
            return self.risk
        weights = self.forecast.moments.weights * self.soon
        return Risk(weights / weights.sum(), 2 * self.tuning.margin, self.tuning)

    @functools.cached_property
    def risk_later(self) -> Risk | None:
        """In the second half of the horizon, where the clock tells that from the first."""
        moments = self.forecast.moments
        weights = moments.weights * (moments.ahead_s > self.tuning.horizon_s / 2)
        if not weights.any():
            return None
        tuning = dataclasses.replace(self.tuning, present=0)
        return Risk(weights / weights.sum(), 2 * tuning.margin, tuning)

    @functools.cached_property
    def risk_at_peaks(self) -> Risk:
        """For relief. A server stays where it is put, through the busiest moments too."""
        weights = self.forecast.peak_weights(self.tuning.peak_emphasis)
        return Risk(weights, self.tuning.margin, self.tuning)

    @functools.cached_property
    def lenient_thresholds(self) -> Thresholds:
        """With memory held halfway between its threshold and full."""
        return self._thresholds((1 + self.parameters.memory_limit) / 2)

    def keep_to_budget(self, purpose: Purpose) -> Reason | None:
        """Plan no more moves than the limits would let through. Says why if that is none."""
        limits = Limits.of(self.snapshot)
        why = limits.why_no_moves(purpose)
        left = 0 if why else max(limits.moves_left(purpose) - len(self.plan.of(Migrate)), 0)
        self.assign(self._budget, "moves", int(min(self.moves_left, left)))
        return why

    def relative(self, hosts: Indexes | int) -> Floats:
        return self.thresholds.relative(self.load[hosts], hosts)

    def why_stays(self, server: int) -> Reason | None:
        """Why the server is not moved now, whatever the load."""
        record = self.snapshot.servers[server]
        if reason := self.why_fixed(record, self._states):
            return reason
        if self.moved[server]:
            return Move.MOVES_ALREADY()
        for group in self.groups(record):
            if (
                group.policy == "affinity"
                and self.others(record, group.members)[self.host_of(record)]
            ):
                return Move.TIED()
        if status := self.cooldowns.servers.get(record.id):
            return Move.COOLING_DOWN(status=status)
        if record.state in COLD:
            return record.why_kept
        return Move.NO_SAMPLE() if math.isnan(self.samples.servers_now[CPU, server]) else None

    def movable(self, host: int) -> Indexes:
        return np.array([s for s in self.residents[host] if not self.why_stays(s)], np.intp)

    def describe(self, host: int) -> Reason:
        """The forecast of the host's fullest resource, as in "93% CPU"."""
        shares = self.load[host, :NOW] / self.thresholds.sizes[host]
        fullest = (self.load[host, :NOW] / self.thresholds.limits[host, :NOW]).argmax()
        resource = {CPU: "CPU", MEMORY: "memory", NETWORK: "network"}[fullest]
        return Move.LOAD(share=round(float(shares[fullest]), 4), resource=resource)

    def parked(self, hosts: Indexes) -> list[int]:
        """Those that can be woken, and first those that do most for a watt."""
        records = self.snapshot.hosts
        asleep = hosts[self.wakeable[hosts]].tolist()
        return sorted(asleep, key=lambda host: records[host].watts[-1] / records[host].cpus)

    def migrate(self, server: int, destination: int, reason: Reason, after: list[int]) -> int:
        record, source = self.snapshot.servers[server], int(self.placement[server])
        self.add_to(self.load, source, -self.forecast.servers[server])
        self.add_to(self.load, destination, self.forecast.servers[server])
        self.assign(self.drainable, destination, False)
        self.assign(self._budget, "moves", self.moves_left - 1)
        target, limits = self.snapshot.hosts[destination], self.thresholds
        cores, memory_mb, _, cores_now = self.load[destination, : MOMENTS.start].tolist()
        step = Migrate(
            server=record.id,
            source=self.name(source),
            destination=target.name,
            cold=record.state in COLD,
            copied_mb=round(self.costs.copied_mb[server]),
            seconds=round(self.costs.seconds[server]),
            expected_cpu=round(cores / target.cpus, 4),
            expected_memory=round(memory_mb / target.memory_mb, 4),
            # A step that is meant to pass a threshold may do so as planned, and no further.
            upper_threshold=self._limit(limits.upper, cores_now / target.cpus),
            memory_threshold=self._limit(limits.memory, memory_mb / target.memory_mb),
            after=after,
            reason=reason,
        )
        return self.apply(step)

    def park(self, host: int, reason: Reason, spare_hosts: int) -> None:
        self.apply(Park(host=self.name(host), spare_hosts=spare_hosts, reason=reason))
        self.assign(self.accepts, host, False)

    def wake(self, host: int, reason: Reason) -> None:
        self.apply(Wake(host=self.name(host), reason=reason))
        # A host that was switched off has no samples, but an empty one has no load either.
        known = self.samples.host_is_measured[host] or not self.residents[host]
        self.assign(self.accepts, host, known)
        self.assign(self.was_woken, host, True)

    def wake_hosts_in_use(self) -> None:
        """Repair what a crash, or a server that arrived at the last moment, left behind."""
        for host in self.parked(self.all_hosts):
            if self.residents[host]:
                self.wake(host, Move.WOKEN_IN_USE())

    def _thresholds(self, memory: float) -> Thresholds:
        upper, moments = self.parameters.upper_threshold, len(self.forecast.moments.weights)
        return Thresholds(self.snapshot.hosts, upper, memory, moments, self.tuning.blends)

    def _limit(self, threshold: float, planned: float) -> float:
        return threshold if planned <= threshold else round(planned + 0.01, 4)
