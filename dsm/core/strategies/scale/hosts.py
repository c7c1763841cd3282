"""Where a member starts and where one stops: as densely as speed and stability allow."""

import numpy as np

from dsm.core.model.usage import Floats, Indexes, Mask
from dsm.core.strategies.scale.layout import Layout

LEAST_GAIN = 0.05  # Of one member's rate. A start that adds less only crowds the host.


def start_scores(layout: Layout, rate: float, in_service: Mask, hosts: Indexes) -> Floats:
    """Lowest for the host with most members, passing over one where W or Bs would break.

    The service comes first, so Bs gives way when no other host would do.
    """
    counts = layout.counts[hosts]
    limits = layout.limits(hosts, counts + 1)
    gain = (counts + 1) * limits - counts * layout.limits(hosts, counts)
    oversold = layout.is_oversold(hosts, counts + 1)
    if layout.policy.even_split:
        share = rate / max(layout.members_for(rate), layout.service.min, 1)
        slowest = layout.capacity() / layout.size if layout.size else share
        useful = fast = (limits >= min(share, slowest)) & (slowest > 0)
    else:
        fast = ~oversold
        useful = gain > LEAST_GAIN * layout.member_rate
    scores = np.full(len(hosts), np.inf)
    if not (useful.any() or layout.size < layout.service.min):
        return scores
    needs = (  # Each only settles the ties that those before it leave.
        useful,
        layout.is_spread(hosts, +1),
        layout.is_stable(hosts, +1),
        fast,
        in_service[hosts],
        np.where(fast, 0, gain),
    )
    best = np.arange(len(hosts))
    for need in needs:
        best = best[need[best] == need[best].max()]
    # The member's soft groups may choose among these.
    in_doubt = (layout.is_oversold(hosts, counts + 1, at_worst=True) & ~oversold)[best]
    spare_cores = layout.spare_cores(hosts[best])
    order = np.lexsort((-spare_cores, -counts[best], np.where(in_doubt, -spare_cores, -np.inf)))
    scores[best[order]] = np.arange(len(best))
    return scores


def host_to_stop_on(layout: Layout, hosts: Indexes, rate: float, enabled: Mask) -> int | None:
    """The host with fewest members, passing over one where W or Bs would break.

    A host that an operator has disabled goes first. Above the maximum, one goes regardless.
    """
    # A bound that is broken already does not keep a surplus running.
    spread = layout.is_spread(hosts, -1) | ~layout.is_spread(hosts, 0)
    stable = layout.is_stable(hosts, -1) | (
        ~layout.is_stable(hosts, 0) & (layout.counts[hosts] > 1)
    )
    sound = (spread & stable) | (layout.size == 1)
    order = np.lexsort((layout.spare_cores(hosts), layout.counts[hosts], enabled, ~sound))
    for host in hosts[order][: sound.sum()]:
        if layout.capacity(without_one_on=host) >= rate:
            return int(host)
    return int(hosts[order[0]]) if len(hosts) and layout.size > layout.service.max else None
