"""Limits on how many steps run at once, as extra edges in the graph of a plan."""

import collections
from collections.abc import Collection, Sequence


def waits(
    after: Sequence[Sequence[int]],
    busy_hosts: Sequence[Collection[str]],
    per_host: int,
    per_cloud: int,
) -> list[list[int]]:
    """For each step, the earlier steps that it waits for, its true dependencies included.

    The cloud and each host have so many lanes, and a step that keeps hosts busy queues in one
    lane of each. Lanes are chosen as if all such steps took equally long.
    """
    lanes: dict[str | None, list[int]] = collections.defaultdict(list)  # The last step of each.
    ends: list[int] = []
    parents = []
    for step, (needs, hosts) in enumerate(zip(after, busy_hosts, strict=True)):
        waited = set(needs)
        start = max((ends[other] for other in waited), default=0)
        limits: dict[str | None, int] = dict.fromkeys(hosts, per_host)
        for owner, limit in (limits | {None: per_cloud}).items() if hosts else ():
            lasts = lanes[owner]
            # Follow a step that is over in time anyway, to keep the other lanes free.
            over = [other for other in lasts if ends[other] <= start]
            if over or len(lasts) >= limit:
                ahead = (
                    max(over, key=ends.__getitem__) if over else min(lasts, key=ends.__getitem__)
                )
                lasts.remove(ahead)
                waited.add(ahead)
                start = max(start, ends[ahead])
            lasts.append(step)
        ends.append(start + bool(hosts))
        parents.append(sorted(waited))
    return parents
