"""Reclaim on the host: let Nova sell what lies idle, by raising allocation ratios."""

import collections
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dsm.core.model.plan import Plan, SetRatio
from dsm.core.model.records import Host
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats
from dsm.core.reasons import Reason, Sizing
from dsm.core.state import CloudState
from dsm.core.strategies.rightsize.history import History
from dsm.core.strategies.rightsize.parameters import RightsizeParameters
from dsm.core.strategies.rightsize.trait import RatioTrait

RESOURCES = {"cpu": "CPU", "memory": "memory"}  # In the order of the rows of `Resources`.
_OPTIONS = {"cpu": "cpu_allocation_ratio", "memory": "ram_allocation_ratio"}
EXTRAPOLATION = 2  # A host's servers are evidence for at most this many times their size.
LEAST_CHANGE = 0.02  # Of the ratio, so that noise does not make a plan for every audit.


class ResourceInventory(NamedTuple):
    """One resource of one host."""

    host: Host
    resource: str
    allocatable: float  # The host's size less its reserve: what the ratio multiplies.
    ratio: float
    allocated: float
    trait: RatioTrait | None

    @property
    def original(self) -> float:
        return self.trait.original if self.trait else self.ratio

    @property
    def sold(self) -> float:
        return self.allocated / self.allocatable

    @property
    def floor(self) -> float:
        """DSM takes back only what it gave, and never what is already allocated."""
        if self.allocated <= self.original * self.allocatable:
            return self.original
        return _ratio_to_hold(self.allocated, self.allocatable)

    def ratio_for(self, peak: float, share: float) -> float:
        """The ratio at which the host, sold out to servers like its own, peaks at `share`."""
        return self.allocated * share / peak if peak else math.inf

    def step(self, ratio: float, why: Reason) -> SetRatio:
        host, name = self.host.name, RESOURCES[self.resource]
        reason = Sizing.RATIO_CHANGE(host=host, resource=name, old=self.ratio, new=ratio, why=why)
        return SetRatio(
            host=host, resource=self.resource, previous=self.ratio, ratio=ratio, reason=reason
        )


def reclaim(snapshot: Snapshot, parameters: RightsizeParameters) -> Plan:
    """Step each ratio toward the one at which a full host peaks at the upper threshold."""
    plan, cloud = Plan(), CloudState(snapshot)
    ceilings = {"cpu": parameters.max_cpu_ratio}
    if parameters.reclaim_memory:
        ceilings["memory"] = parameters.max_memory_ratio
    unchanged: collections.Counter[Sizing] = collections.Counter()
    for resource, ceiling in ceilings.items():
        history = History(getattr(snapshot.host_use, resource), snapshot.interval, parameters)
        possible = _possible_peaks(cloud, resource, parameters)
        for n, inventory in _inventories(cloud, resource):
            name, peak = RESOURCES[resource], float(history.peak[n])
            if inventory.trait and inventory.ratio != inventory.trait.ratio:
                plan.note(inventory.host.name, _why_pinned(inventory.trait, inventory.ratio))
                continue
            doubt = None
            if not cloud.in_service[n]:
                doubt = Sizing.RATIO_HOST_OUT_OF_SERVICE()
            elif not history.is_whole[n]:
                doubt = history.flaw(n)
            if doubt:
                plan.note(inventory.host.name, Sizing.RATIO_NOT_RAISED(resource=name, why=doubt))
            worst = math.inf if doubt else max(peak, float(possible[n]))
            ratio = _next_ratio(inventory, float(np.nan_to_num(peak)), worst, ceiling, parameters)
            if ratio != inventory.ratio:
                plan.add(inventory.step(ratio, _why_changed(inventory, peak)))
            elif not doubt:
                unchanged[_why_unchanged(inventory, ceiling)] += 1
    if unchanged and not plan.steps:
        causes = [code(count=count) for code, count in unchanged.items()]
        plan.note("hosts", Sizing.NOTHING_TO_RECLAIM(why=causes))
    return plan


def restore(snapshot: Snapshot, _parameters: RightsizeParameters) -> Plan:
    """Put each ratio back, as far as what is allocated allows."""
    plan, cloud = Plan(), CloudState(snapshot)
    for resource, name in RESOURCES.items():
        for _, inventory in _inventories(cloud, resource):
            if inventory.trait is None:
                continue
            if inventory.floor == inventory.original or inventory.ratio == inventory.original:
                plan.add(inventory.step(inventory.original, Sizing.ORIGINAL_RATIO()))
                continue
            if inventory.floor < inventory.ratio:
                plan.add(inventory.step(inventory.floor, Sizing.RATIO_HOLDS_ALLOCATIONS()))
            why = Sizing.TOO_FULL_TO_RESTORE(resource=name, original=inventory.original)
            plan.note(inventory.host.name, why)
    return plan


def same_capacity(allocatable: float, ratio: float, other: float) -> bool:
    """A ratio read in bulk is known only by its capacity, and MySQL keeps six digits of it."""
    return int(allocatable * ratio) == int(allocatable * other) or math.isclose(
        ratio, other, rel_tol=1e-5
    )


def _ratio_to_hold(allocated: float, allocatable: float) -> float:
    """The least ratio, in hundredths, with room to spare for Placement's rounding."""
    return math.floor(allocated / allocatable * 100 + 1.001) / 100


def _why_pinned(trait: RatioTrait, ratio: float) -> Reason:
    name, option = RESOURCES[trait.resource], _OPTIONS[trait.resource]
    return Sizing.RATIO_PINNED(resource=name, set_to=trait.ratio, ratio=ratio, option=option)


def _why_changed(inventory: ResourceInventory, peak: float) -> Reason:
    if math.isnan(peak):
        return Sizing.SOLD_UNMEASURED(sold=inventory.sold)
    return Sizing.SOLD_AND_PEAKED(sold=inventory.sold, peak=peak / inventory.allocatable)


def _why_unchanged(inventory: ResourceInventory, ceiling: float) -> Sizing:
    least_rise = (1 + LEAST_CHANGE) * inventory.ratio
    if ceiling < least_rise:
        return Sizing.RATIOS_AT_CEILING
    is_undersold = EXTRAPOLATION * inventory.sold < least_rise
    return Sizing.RATIOS_UNDERSOLD if is_undersold else Sizing.RATIOS_BUSY


def _next_ratio(
    inventory: ResourceInventory,
    peak: float,
    worst_peak: float,
    ceiling: float,
    parameters: RightsizeParameters,
) -> float:
    """Lower a ratio for the peak that was measured, and raise it only for the worst one."""
    ratio, share = inventory.ratio, parameters.upper_threshold
    step = parameters.ratio_step * ratio
    highest = min(inventory.ratio_for(peak, share), ceiling)
    earned = min(inventory.ratio_for(worst_peak, share), EXTRAPOLATION * inventory.sold)
    target = min(max(ratio, earned), highest)
    if abs(target - ratio) < LEAST_CHANGE * ratio and ratio <= ceiling:
        return ratio
    if target > ratio:
        raised = math.floor(min(target, ratio + step) * 100 + 1e-6) / 100
        return raised if raised > ratio and raised >= inventory.floor else ratio
    lowered = math.ceil(max(target, ratio - step) * 100 - 1e-6) / 100
    return min(max(lowered, inventory.floor), ratio)


def _inventories(cloud: CloudState, resource: str) -> Iterator[tuple[int, ResourceInventory]]:
    allocated = (cloud.resources.capacity - cloud.free)[list(RESOURCES).index(resource)].round(6)
    for n, host in enumerate(cloud.snapshot.hosts):
        size, reserved, ratio = (
            (host.cpus, host.reserved_cpus, host.cpu_ratio)
            if resource == "cpu"
            else (host.memory_mb, host.reserved_memory_mb, host.memory_ratio)
        )
        if size > reserved and not host.excluded:
            allocatable, trait = size - reserved, RatioTrait.find(host.traits, resource)
            for recorded in (trait.ratio, trait.original) if trait else ():
                if same_capacity(allocatable, ratio, recorded):
                    ratio = recorded
                    break
            amount = float(allocated[n])
            yield n, ResourceInventory(host, resource, allocatable, ratio, amount, trait)


def _possible_peaks(cloud: CloudState, resource: str, parameters: RightsizeParameters) -> Floats:
    """Each host's peak with the servers that it has now, which its own history may not show.

    Whatever has no whole history, such as a new or a stopped server, counts at its full size.
    """
    snapshot, row = cloud.snapshot, list(RESOURCES).index(resource)
    demand, allocated = cloud.resources.demand[row], cloud.resources.capacity[row] - cloud.free[row]
    use = getattr(snapshot.server_use, resource)
    history = History(use, snapshot.interval, parameters, zero_is_silence=resource == "memory")
    known = history.is_whole & (snapshot.placement >= 0) & (demand > 0)
    together = np.zeros((len(snapshot.hosts), history.samples.shape[1]))
    for server in np.flatnonzero(known):
        together[snapshot.placement[server]] += np.fmax(history.samples[server], 0)
    return together.max(axis=1) + allocated - snapshot.sum_by_host(demand * known)
