"""RAPD's evaluators and makers. Each array has a column for each host.

Rows are either the meters (CPU, memory, disk, network) or the sizes (vCPUs, MB).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dsm.core.model.usage import Floats, Indexes, Mask
from dsm.core.placement.parameters import HostSettings
from dsm.core.reasons import Placing, Reason

CPU, MEMORY, LOAD = range(3)  # The rows of limits.
_PAST_LIMIT = Placing.PAST_CPU_LIMIT, Placing.PAST_MEMORY_LIMIT, Placing.PAST_LOAD_LIMIT
TOLERANCE = 1e-9
# Above soft affinity's multiplier, and below the million that Nova gives failed builds and cells.
OVERLOAD_PENALTY = 1000
# A flavor does not size disk activity or traffic, so they are taken to grow with its vCPUs.
SIZE_OF_METER = np.array([0, 1, 0, 0])

# Until a cloud has servers to learn from, it is taken to hold one of this size and use.
_PRIOR_SIZE = np.array([8, 16384])[SIZE_OF_METER]
_PRIOR_USE = np.array([0.5, 0.8, 0.1, 0.1])
_LEAST_USE = np.array([0.1, 0.25, 0, 0])

_COEFFICIENT_STEPS = np.array([0.5, 0.7, 0.8]) + TOLERANCE
_COEFFICIENTS = np.array([1, 1 / 2, 1 / 4, 1 / 8])
_BEST_PACKING = 0.5  # The highest that c(U)·U gets.
# Packing would rather open an empty host than add to one that twice its recent range would take
# this far past the CPU limit.
RANGE_ALLOWANCE = 0.33
_EMPTY_MERIT = 0.02


class Hosts(NamedTuple):
    capacity: Floats  # Shared physical CPUs, and MB.
    measured: Floats  # The share of each meter in use; NaN without a fresh sample.
    allocated: Floats  # To every server there or on its way.
    unseen: Floats  # The part of `allocated` whose use the sample may not show yet.
    unsampled: Floats  # The part of `unseen` that is known to have come after the sample.
    cpu_peak: Floats | float = np.nan  # The share, of late.

    def receiving(self, sizes: Floats) -> "Hosts":
        return self._replace(allocated=self.allocated + sizes, unseen=self.unseen + sizes)


class Assessment(NamedTuple):
    """Each host as it would be with the new server."""

    shares: Floats  # CPU, memory and load.
    excess: Floats  # How far each is past its limit. Zero or less is within it.
    lacks_memory: Mask
    overload: Floats  # The worst excess, and worse still a lack of memory.
    scores: Floats  # A row for each meter. A host's sum is from 0 to its multiplier.

    def breaks(self, limit: int, spared: Mask) -> Mask:
        """The hosts that a limit refuses. None is spared a lack of memory."""
        refused = (self.excess[limit] > 0) & ~spared
        return refused | self.lacks_memory if limit == MEMORY else refused

    def reasons(self, host: int) -> Iterator[Reason]:
        if self.lacks_memory[host]:
            yield Placing.LACKS_FREE_MEMORY()
        shares, excess = self.shares[:, host].tolist(), self.excess[:, host].tolist()
        for code, share, over in zip(_PAST_LIMIT, shares, excess, strict=True):
            if over > 0:
                yield code(share=share, limit=round(share - over, 6))


def typical_use(capacity: Floats, measured: Floats, allocated: Floats) -> Floats:
    """For each meter, the share of their size that this cloud's servers use."""
    sizes = np.where(np.isnan(measured), 0, _by_meter(allocated))
    # What a host uses beyond its servers' sizes is its own.
    used = np.fmin(measured * _by_meter(capacity), sizes)
    typical = (used.sum(axis=1) + _PRIOR_USE * _PRIOR_SIZE) / (sizes.sum(axis=1) + _PRIOR_SIZE)
    return np.maximum(typical, _LEAST_USE)


def assess(hosts: Hosts, size: Floats, typical: Floats, settings: HostSettings) -> Assessment:
    """Judge every host for a server of `size`. A host with no sample goes by its allocations."""
    share_per_size = typical[:, None] / _by_meter(hosts.capacity)
    before = hosts.measured + _by_meter(hosts.unseen * settings.looks_ahead) * share_per_size
    usual = _by_meter(hosts.allocated) * share_per_size
    before = np.where(np.isnan(before), usual, before)
    own = _by_meter(size * settings.looks_ahead) * share_per_size
    after = before + own
    shares = _limited(after, settings)

    # This refusal has no last resort, so it rests on nothing that might be counted twice.
    needed = hosts.unsampled[MEMORY] * share_per_size[MEMORY] + own[MEMORY]
    lacks_memory = (hosts.measured[MEMORY] + needed > 1 + TOLERANCE) & (own[MEMORY] > 0)
    excess = shares - (settings.limits + TOLERANCE)
    worst = excess.max(axis=0)
    overload = np.where(lacks_memory, np.maximum(worst, 0) + 1, worst)

    # The score takes the CPU at its recent peak. Servers that have left take theirs along.
    peak = np.minimum(hosts.cpu_peak, hosts.allocated[CPU] / hosts.capacity[CPU])
    recent_range = np.fmax(peak - hosts.measured[CPU], 0) * settings.looks_ahead
    before[CPU] += recent_range
    # Idle servers wake up, so spreading expects a host to come halfway back to the usual.
    expected = before + (usual - before) * (settings.looks_ahead / 2)
    merit = np.maximum(1 - expected - own, 0)
    volatile = before[CPU] + recent_range + own[CPU] > settings.limits[CPU] + RANGE_ALLOWANCE
    packing = (packing_merit(before[:2]) * (1 - _EMPTY_MERIT) + _EMPTY_MERIT) * ~volatile
    # Busy disks and links are never sought: there is nothing to gain from filling them.
    np.copyto(merit[:2], packing, where=settings.packs)
    scores = merit * (settings.weights * settings.multiplier)
    return Assessment(shares, excess, lacks_memory, overload, scores)


def crowding(
    hosts: Hosts, more: Floats, typical: Floats, settings: HostSettings, assessment: Assessment
) -> Floats:
    """How far past a limit each host would be with `more` vCPUs and MB than were assessed."""
    shares = _by_meter(more / hosts.capacity * settings.looks_ahead) * typical[:, None]
    return (assessment.excess + _limited(shares, settings)).max(axis=0)


def penalty(assessment: Assessment, crowding: Floats | None, settings: HostSettings) -> Floats:
    """What puts a host that is past a limit last, and one that others may be filling next."""
    lost = (assessment.overload > 0) * (assessment.overload + 1) * OVERLOAD_PENALTY
    if crowding is None or crowding.max() <= 0:
        return lost
    # It is a guess, so it outweighs the score but not soft affinity.
    guess = (crowding > 0) * (1 + 10 * np.log1p(np.abs(crowding))) * settings.multiplier
    return np.where(assessment.overload > 0, lost, guess)


def packing_merit(share: Floats) -> Floats:
    """c(U)·U, from 0 to 1: it grows with use, and backs off as the resource fills."""
    coefficient = _COEFFICIENTS.take(_COEFFICIENT_STEPS.searchsorted(share))
    return coefficient * np.minimum(share, 1) / _BEST_PACKING


def last_resorts(overload: Floats, eligible: Mask, failing: Mask, wanted: int) -> Indexes:
    """The least loaded of the hosts past a limit, enough to make `wanted` hosts in all.

    A host whose builds fail stays empty and so looks best. It counts only for want of others.
    """
    within = overload <= 0
    short = wanted - np.count_nonzero(within & ~failing)
    if short <= 0:
        return np.empty(0, np.intp)
    past = np.flatnonzero(eligible & ~within)
    past = past[np.lexsort((overload[past], failing[past]))]
    working = np.count_nonzero(~failing[past])
    return past[: max(min(short, working), wanted - np.count_nonzero(within))]


def share_of_shared_cpus(share: Floats, cpus: Floats, shared: Floats, sold: Floats) -> Floats:
    """How busy a host's `shared` CPUs are, given the `share` of some `cpus` that include them.

    Such a sample does not tell which CPUs are busy, so they are taken to be the shared ones, as
    far as the vCPUs `sold` on those can account for it.
    """
    crowded = np.minimum(share * cpus, np.minimum(sold, shared)) / shared
    return np.where(cpus > shared, np.maximum(share, crowded), share)


def _by_meter(sizes: Floats) -> Floats:
    return sizes.take(SIZE_OF_METER, axis=0)


def _limited(shares: Floats, settings: HostSettings) -> Floats:
    """The three things that have limits: CPU use, memory use and the load, Σ w·U."""
    return np.concatenate([shares[:2], (shares * settings.weights).sum(axis=0, keepdims=True)])
