"""Which steps may run side by side."""

import collections
from collections.abc import Collection

from dsm.core.model.plan import Migrate, Plan, Resize, Step, Wake
from dsm.core.model.snapshot import Snapshot


def take_turns(snapshot: Snapshot, plan: Plan) -> None:
    """Fill in each step's `behind`, so that no host and no cloud copies too much at once.

    The cloud and each host have so many lanes, and a step that copies a server queues in one lane
    of each.
    """
    settings = snapshot.settings
    lanes: dict[str | None, list[int]] = collections.defaultdict(list)  # The last step of each.
    ends: list[float] = []
    for step in plan.steps:
        start = max((ends[other] for other in (*step.after, *step.behind)), default=0.0)
        if hosts := _busy_hosts(snapshot, step):
            behind = set(step.behind)
            widths = dict.fromkeys(hosts, settings.parallel_migrations_per_host)
            for owner, width in (*widths.items(), (None, settings.parallel_migrations)):
                lane = lanes[owner]
                # Follow a step that is over in time anyway, to keep the other lanes free.
                over = [other for other in lane if ends[other] <= start]
                if over or len(lane) >= width:
                    ahead = (max if over else min)(over or lane, key=ends.__getitem__)
                    lane.remove(ahead)
                    behind.add(ahead)
                    start = max(start, ends[ahead])
                lane.append(step.id)
            step.behind = sorted(behind.difference(step.after))
        ends.append(start + _seconds(snapshot, step))


def duration_s(snapshot: Snapshot, plan: Plan) -> float:
    """How long the plan is expected to take."""
    ends: list[float] = []
    for step in plan.steps:
        start = max((ends[other] for other in (*step.after, *step.behind)), default=0.0)
        ends.append(start + _seconds(snapshot, step))
    return max(ends, default=0.0)


def _seconds(snapshot: Snapshot, step: Step) -> float:
    if isinstance(step, Migrate):
        return max(step.seconds, 1)
    return snapshot.settings.wake_s if isinstance(step, Wake) else isinstance(step, Resize)


def _busy_hosts(snapshot: Snapshot, step: Step) -> Collection[str]:
    if isinstance(step, Migrate):
        return step.source, step.destination
    if isinstance(step, Resize) and step.flavor:
        return (str(snapshot.servers[snapshot.server_index[step.server]].host),)
    return ()
