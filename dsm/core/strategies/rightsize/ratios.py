"""Reclaim on the host: let Nova sell what lies idle, by raising allocation ratios."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dsm.core.model.plan import Plan, SetRatio
from dsm.core.model.records import Host
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats
from dsm.core.rules import Rules
from dsm.core.strategies.rightsize.history import History
from dsm.core.strategies.rightsize.mark import Mark
from dsm.core.strategies.rightsize.parameters import RightsizeParameters

RESOURCES = {"cpu": "CPU", "memory": "memory"}  # In the order of the rows of `Rules`.
_OPTIONS = {"cpu": "cpu_allocation_ratio", "memory": "ram_allocation_ratio"}
EXTRAPOLATION = 2  # A host's servers are evidence for at most this many times their size.
LEAST_CHANGE = 0.02  # Of the ratio, so that noise does not make a plan for every audit.


class Stock(NamedTuple):
    """One resource of one host."""

    host: Host
    resource: str
    sellable: float  # The host's size less its reserve: what the ratio multiplies.
    ratio: float
    allocated: float
    mark: Mark | None

    @property
    def original(self) -> float:
        return self.mark.original if self.mark else self.ratio

    @property
    def floor(self) -> float:
        """DSM takes back only what it gave, and never what is already allocated."""
        if self.allocated <= self.original * self.sellable:
            return self.original
        return _ratio_to_hold(self.allocated, self.sellable)

    def ratio_for(self, peak: float, share: float) -> float:
        """The ratio at which the host, sold out to servers like its own, peaks at `share`."""
        return self.allocated * share / peak if peak else math.inf

    def step(self, ratio: float, reason: str) -> SetRatio:
        return SetRatio(
            host=self.host.name,
            resource=self.resource,
            previous=self.ratio,
            ratio=ratio,
            reason=f"{self.host.name}: {RESOURCES[self.resource]} ratio from {self.ratio:g} to "
            f"{ratio:g}. {reason}",
        )


def reclaim(snapshot: Snapshot, parameters: RightsizeParameters) -> Plan:
    """Step each ratio toward the one at which a full host peaks at the upper threshold."""
    plan, rules = Plan(), Rules(snapshot)
    ceilings = {"cpu": parameters.max_cpu_ratio}
    if parameters.reclaim_memory:
        ceilings["memory"] = parameters.max_memory_ratio
    for resource, ceiling in ceilings.items():
        history = History(getattr(snapshot.host_use, resource), snapshot.interval, parameters)
        possible = _possible_peaks(snapshot, rules, resource, parameters)
        for n, stock in _stocks(snapshot, rules, resource):
            name, peak = RESOURCES[resource], float(history.peak[n])
            if stock.mark and stock.ratio != stock.mark.ratio:
                plan.note(stock.host.name, _why_pinned(stock.mark, stock.ratio))
                continue
            doubt = None
            if not rules.in_service[n]:
                doubt = "it is not in service"
            elif not history.is_whole[n]:
                doubt = history.flaw(n)
            if doubt:
                plan.note(stock.host.name, f"Its {name} ratio is not raised: {doubt}.")
            worst = math.inf if doubt else max(peak, float(possible[n]))
            ratio = _next_ratio(stock, np.nan_to_num(peak), worst, ceiling, parameters)
            if ratio != stock.ratio:
                used = f"peaked at {peak / stock.sellable:.0%}" if peak >= 0 else "is not measured"
                sold = stock.allocated / stock.sellable
                plan.add(stock.step(ratio, f"It is sold {sold:.2f} times over and {used}."))
    return plan


def restore(snapshot: Snapshot, _parameters: RightsizeParameters) -> Plan:
    """Put each ratio back, as far as what is allocated allows."""
    plan, rules = Plan(), Rules(snapshot)
    for resource, name in RESOURCES.items():
        for _, stock in _stocks(snapshot, rules, resource):
            if stock.mark is None:
                continue
            if stock.floor == stock.original or stock.ratio == stock.original:
                plan.add(stock.step(stock.original, "That is its original value."))
                continue
            if stock.floor < stock.ratio:
                plan.add(stock.step(stock.floor, "That just holds what is allocated."))
            plan.note(
                stock.host.name,
                f"It holds more than its original {name} ratio of {stock.original:g} allows. "
                "Move or delete some of its servers, then restore again.",
            )
    return plan


def same_capacity(sellable: float, ratio: float, other: float) -> bool:
    """A ratio read in bulk is known only by its capacity, and MySQL keeps six digits of it."""
    return int(sellable * ratio) == int(sellable * other) or math.isclose(
        ratio, other, rel_tol=1e-5
    )


def _ratio_to_hold(allocated: float, sellable: float) -> float:
    """The least ratio, in hundredths, with room to spare for Placement's rounding."""
    return math.floor(allocated / sellable * 100 + 1.001) / 100


def _why_pinned(mark: Mark, ratio: float) -> str:
    return (
        f"DSM set its {RESOURCES[mark.resource]} ratio to {mark.ratio:g}, but it is {ratio:g}: "
        f"nova.conf pins it, or someone changed it. Unset {_OPTIONS[mark.resource]} on the host, "
        "then run an audit with method=restore."
    )


def _next_ratio(
    stock: Stock, peak: float, worst_peak: float, ceiling: float, parameters: RightsizeParameters
) -> float:
    """Lower a ratio for the peak that was measured, and raise it only for the worst one."""
    share, step = parameters.upper_threshold, parameters.ratio_step * stock.ratio
    highest = min(stock.ratio_for(peak, share), ceiling)
    earned = min(
        stock.ratio_for(worst_peak, share), EXTRAPOLATION * stock.allocated / stock.sellable
    )
    target = min(max(stock.ratio, earned), highest)
    if abs(target - stock.ratio) < LEAST_CHANGE * stock.ratio and stock.ratio <= ceiling:
        return stock.ratio
    if target > stock.ratio:
        raised = math.floor(min(target, stock.ratio + step) * 100 + 1e-6) / 100
        return raised if raised > stock.ratio and raised >= stock.floor else stock.ratio
    lowered = math.ceil(max(target, stock.ratio - step) * 100 - 1e-6) / 100
    return min(max(lowered, stock.floor), stock.ratio)


def _stocks(snapshot: Snapshot, rules: Rules, resource: str) -> Iterator[tuple[int, Stock]]:
    allocated = (rules.capacity - rules.free)[list(RESOURCES).index(resource)].round(6)
    for n, host in enumerate(snapshot.hosts):
        size, reserved, ratio = (
            (host.cpus, host.reserved_cpus, host.cpu_ratio)
            if resource == "cpu"
            else (host.memory_mb, host.reserved_memory_mb, host.memory_ratio)
        )
        if size > reserved and not host.excluded:
            sellable, mark = size - reserved, Mark.find(host.traits, resource)
            for marked in (mark.ratio, mark.original) if mark else ():
                if same_capacity(sellable, ratio, marked):
                    ratio = marked
                    break
            yield n, Stock(host, resource, sellable, ratio, float(allocated[n]), mark)


def _possible_peaks(
    snapshot: Snapshot, rules: Rules, resource: str, parameters: RightsizeParameters
) -> Floats:
    """Each host's peak with the servers that it has now, which its own history may not show.

    Whatever has no whole history, such as a new or a stopped server, counts at its full size.
    """
    row = list(RESOURCES).index(resource)
    use = getattr(snapshot.server_use, resource)
    history = History(use, snapshot.interval, parameters, zero_is_silence=resource == "memory")
    known = history.is_whole & (snapshot.placement >= 0)
    together = np.zeros((len(snapshot.hosts), history.samples.shape[1]))
    for server in np.flatnonzero(known):
        together[snapshot.placement[server]] += np.fmax(history.samples[server], 0)
    unknown = rules.capacity[row] - rules.free[row] - snapshot.sum_by_host(rules.sizes[row] * known)
    return together.max(axis=1) + unknown
