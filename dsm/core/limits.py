"""Pauses, budgets, opt-outs and other plans: what holds a step back, whatever planned it.

`Limits.why_held` is the one judge. Every plan passes it, and so does each step before it runs.
"""

import collections
import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from dsm.core.model.activity import Activity, Pause
from dsm.core.model.records import Settings
from dsm.core.model.snapshot import Snapshot
from dsm.core.reasons import Held, Reason

HOUR = timedelta(hours=1)
# By default. A cloud's busiest hour, the morning after a packed night, moves half of its servers.
MOVES_PER_SERVER, LEAST_MOVES = 0.6, 60
ROUTINE_SHARE = 2 / 3  # Of the budget. The rest is kept for relief.
# One project counts for this share of a limit at most, or for its share of the servers if more.
PROJECT_SHARE = 0.5
UNDERWAY = ("pending", "running")
# Failing moves are no cause to leave the cloud or a service short of room.
DESPITE_FAILURES = ("wake", "start", "stop")


def default_moves_per_hour(servers: int) -> int:
    return max(LEAST_MOVES, math.ceil(MOVES_PER_SERVER * servers))


def project_shares(projects: Iterable[str | None]) -> dict[str | None, float]:
    """How much of a limit each project may use, given the project of every server."""
    counts = collections.Counter(projects)
    total = counts.total()
    return {project: max(count / total, PROJECT_SHARE) for project, count in counts.items()}


def failures_in_a_row(activities: Iterable[Activity]) -> list[Activity]:
    """The moves that have failed since the last that succeeded, newest first."""
    ended = (one for one in activities if one.status in ("completed", "failed"))
    newest_first = sorted(ended, key=lambda move: move.time, reverse=True)
    return list(itertools.takewhile(lambda move: move.status == "failed", newest_first))


def why_to_pause(
    failures: Sequence[Activity], most: int, shares: Mapping[str | None, float]
) -> Reason | None:
    """A tenant can make its own moves fail, so those alone are not enough."""
    counts = collections.Counter(move.project for move in failures)
    weight = sum(min(n, most * shares.get(name, PROJECT_SHARE)) for name, n in counts.items())
    if weight < most:
        return None
    return Held.MOVES_KEEP_FAILING(
        count=len(failures),
        sources=sorted({str(move.host) for move in failures}),
        destinations=sorted({str(move.destination) for move in failures}),
    )


def why_unsettled(snapshot: Snapshot) -> Reason | None:
    """What can be spared is not known until other plans have ended their moves and wakes."""
    for one in snapshot.activities:
        if one.status in UNDERWAY and one.action in ("migrate", "wake"):
            host = snapshot.host_index.get(one.destination or one.host or "")
            if host is not None and not snapshot.hosts[host].excluded:
                return Held.IN_ANOTHER_PLAN(subject=snapshot.hosts[host].name)
    return None


class Limits:
    def __init__(
        self,
        now: datetime,
        settings: Settings,
        pauses: Iterable[Pause],
        activities: Iterable[Activity],
        aggregates: Mapping[str, Collection[str]],
        shares: Mapping[str | None, float],
    ) -> None:
        """`aggregates` names each host's. A project that `shares` lacks may use a whole limit."""
        self._now, self._settings = now, settings
        self._aggregates, self._shares = aggregates, shares
        self.pauses = [pause for pause in pauses if not pause.is_over(now)]
        self.underway: list[Activity] = []
        self._spent: collections.Counter[str | None] = collections.Counter()  # By project.
        for one in activities:
            # A resize may wait hours for its turn, and checks its server again when that comes.
            if one.status == "running" or (one.status == "pending" and one.action != "resize"):
                self.underway.append(one)
            if one.status in UNDERWAY or now - one.time < HOUR:
                self.spend(one)
        self._busy_servers = {one.server for one in self.underway if one.server}
        self._switches = {o.host: o.action for o in self.underway if o.action in ("park", "wake")}
        self._awaiting = {o.host if o.action == "start" else o.destination for o in self.underway}

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Limits":
        settings = snapshot.settings
        aggregates = {}
        if snapshot.pauses or settings.opt_out_aggregates:
            aggregates = {h.name: h.aggregates | h.open_aggregates for h in snapshot.hosts}
        shares = {}
        if settings.moves_per_hour is not None:
            shares = project_shares(server.project for server in snapshot.servers)
        return cls(
            snapshot.time, settings, snapshot.pauses, snapshot.activities, aggregates, shares
        )

    def why_held(self, step: Activity) -> Reason | None:
        for pause in self.pauses:
            exempt = pause.automatic and step.action in DESPITE_FAILURES
            if not exempt and (pause.aggregate is None or pause.aggregate in self._touched(step)):
                return pause.reason
        cause = next(filter(None, self._causes(step)), None)
        return cause and Held.HELD_BACK(cause=cause)

    def spend(self, step: Activity) -> None:
        self._spent[step.project] += _is_budgeted(step)

    def moves_left(self, purpose: str) -> float:
        if (budget := self._settings.moves_per_hour) is None or purpose == "request":
            return math.inf
        share = ROUTINE_SHARE if purpose == "routine" else 1
        return max(math.ceil(budget * share) - self._spent.total(), 0)

    def why_no_moves(self, purpose: str) -> Reason | None:
        if any(pause.aggregate is None for pause in self.pauses):
            return Held.IS_PAUSED()
        if purpose == "routine" and self._is_relief_only():
            return Held.RELIEF_ONLY()
        if self.moves_left(purpose):
            return None
        if self.moves_left("relief"):
            return Held.BUDGET_RESERVED()
        return Held.BUDGET_SPENT(moves=self._settings.moves_per_hour)

    def why_server_held(self, server: str | None, project: str | None) -> Reason | None:
        if project in self._settings.opt_out_projects:
            return Held.PROJECT_OPTED_OUT(project=project)
        return Held.IN_ANOTHER_PLAN(subject=server) if server in self._busy_servers else None

    def why_project_spent(self, project: str | None) -> Reason | None:
        budget, share = self._settings.moves_per_hour, self._shares.get(project, 1)
        if budget and share < 1 and self._spent[project] >= budget * share:
            return Held.PROJECT_BUDGET_SPENT(project=project)
        return None

    def is_off_limits(self, host: str) -> bool:
        closed = {*self._settings.opt_out_aggregates, *(pause.aggregate for pause in self.pauses)}
        is_closed = not closed.isdisjoint(self._aggregates.get(host, ()))
        return is_closed or self._switches.get(host) == "park"

    def _causes(self, step: Activity) -> Iterator[Reason | None]:
        yield self.why_server_held(step.server, step.project)
        for name in sorted(self._touched(step).intersection(self._settings.opt_out_aggregates)):
            yield Held.AGGREGATE_OPTED_OUT(aggregate=name)
        host = step.destination or step.host
        if step.action in ("migrate", "start", "park", "wake") and host in self._switches:
            yield Held.IN_ANOTHER_PLAN(subject=host)
        if step.action == "park" and host in self._awaiting:
            yield Held.IN_ANOTHER_PLAN(subject=host)
        if _is_budgeted(step):
            yield self.why_no_moves(str(step.purpose))
            yield self.why_project_spent(step.project)
        elif step.purpose == "routine" and self._is_relief_only():
            yield Held.RELIEF_ONLY()

    def _touched(self, step: Activity) -> set[str]:
        hosts = filter(None, (step.host, step.destination))
        return {name for host in hosts for name in self._aggregates.get(host, ())}

    def _is_relief_only(self) -> bool:
        if not (spans := self._settings.relief_only_hours):
            return False
        now = f"{self._now.astimezone(ZoneInfo(self._settings.time_zone)):%H:%M}"
        return any(
            start <= now < end if start < end else not end <= now < start
            for start, end in (span.split("-") for span in spans)
        )


def _is_budgeted(step: Activity) -> bool:
    """Resizes are not, since tenants opt in to those."""
    return step.action == "migrate" and step.purpose in ("relief", "routine")
