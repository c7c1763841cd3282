"""Run any strategy within the limits: hide what it may not touch, then drop what it may not do."""

import dataclasses
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from dsm.core.limits import Limits
from dsm.core.model.activity import Activity, Purpose
from dsm.core.model.plan import Migrate, Note, Plan, Resize, Start, Step
from dsm.core.model.records import Migration, Server
from dsm.core.model.snapshot import Snapshot
from dsm.core.reasons import Held, Move

RELIEF = (Move.RELIEVES.code, Move.MAKES_WAY.code)


def within_limits(snapshot: Snapshot, run: Callable[[], Plan], requested: bool) -> Plan:
    limits = Limits.of(snapshot)
    notes = [Note(pause.aggregate or "DSM", pause.reason) for pause in limits.pauses]
    if any(pause.aggregate is None and not pause.automatic for pause in limits.pauses):
        return Plan(notes=notes)
    notes += _unmatched_opt_outs(snapshot)
    draft, plan = run(), Plan()
    numbers: dict[int, int] = {}  # In the plan, by number in the draft.
    turns: dict[int, set[int]] = {}  # Who takes turns with a dropped step inherits its turn.
    for step in draft.steps:
        behind = turns[step.id] = set().union(*(turns[other] for other in step.behind))
        if not numbers.keys() >= set(step.after):
            continue
        activity = as_activity(snapshot, step, requested)
        if why := limits.why_held(activity):
            if why.code != Held.PAUSED.code:
                notes.append(Note(activity.server or str(activity.host), why))
            continue
        limits.spend(activity)
        kept = replace(step, after=[numbers[other] for other in step.after], behind=sorted(behind))
        numbers[step.id] = plan.add(kept)
        turns[step.id] = {kept.id}
    if not requested and (why := limits.why_no_moves("relief")):
        notes.append(Note("moves", Held.HELD_BACK(cause=why)))
    plan.notes = [*dict.fromkeys(notes), *draft.notes]
    return plan


def restricted(snapshot: Snapshot, requested: bool = False) -> Snapshot:
    """The snapshot as a strategy should see it, so that it plans around the limits."""
    settings = snapshot.settings
    if not (
        snapshot.pauses
        or snapshot.activities
        or settings.opt_out_projects
        or settings.opt_out_aggregates
    ):
        return snapshot
    limits = Limits.of(snapshot)

    def restrict(server: Server) -> Server:
        if why := limits.why_server_held(server.id, server.project):
            server = replace(server, why_kept=server.why_kept or why)
        elif server.host and not requested and (why := limits.why_project_spent(server.project)):
            # It may still be resized.
            resizable = server.movable if server.resizable is None else server.resizable
            server = replace(server, resizable=resizable)
        return replace(server, movable=False, why_fixed=why) if why and server.movable else server

    return dataclasses.replace(
        snapshot,
        hosts=[
            replace(host, excluded=True) if limits.is_off_limits(host.name) else host
            for host in snapshot.hosts
        ],
        servers=list(map(restrict, snapshot.servers)),
        migrations=[*snapshot.migrations, *_moves_to_come(snapshot, limits)],
    )


def as_activity(snapshot: Snapshot, step: Step, requested: bool) -> Activity:
    def find(server_id: str | None) -> Server | None:
        row = snapshot.server_index.get(server_id or "")
        return None if row is None else snapshot.servers[row]

    server = owner = find(getattr(step, "server", None))
    if isinstance(step, Start) and not server:
        (service,) = (one for one in snapshot.services if one.name == step.service)
        owner = next(filter(None, map(find, service.members)), None)
    purpose: Purpose | None = None
    if isinstance(step, Migrate):
        relieves = step.reason.code in RELIEF
        purpose = "request" if requested else "relief" if relieves else "routine"
    elif isinstance(step, Resize) and step.flavor and server and server.resize_opted_in:
        purpose = "routine"
    return Activity(
        action=step.action,
        time=snapshot.time,
        purpose=purpose,
        server=server.id if server else None,
        project=owner.project if owner else None,
        host=getattr(step, "host", server.host if server else None),
        destination=getattr(step, "destination", None),
    )


def _moves_to_come(snapshot: Snapshot, limits: Limits) -> Iterator[Migration]:
    """Other plans' moves count as running, so that their room is kept and their relief awaited."""
    known = {move.server for move in snapshot.migrations if move.status == "running"}
    for move in limits.underway:
        row = snapshot.server_index.get(move.server or "")
        if move.action != "migrate" or row is None or move.server in known:
            continue
        if (server := snapshot.servers[row]).host == move.host:
            ends = {"source": move.host, "destination": move.destination}
            yield Migration(server=server.id, status="running", time=snapshot.time, **ends)


def _unmatched_opt_outs(snapshot: Snapshot) -> Iterator[Note]:
    """A mistyped name would protect nothing, and nobody would know."""
    for name in snapshot.settings.opt_out_projects:
        if not any(server.project == name for server in snapshot.servers):
            yield Note(name, Held.OPT_OUT_UNMATCHED(what="project id"))
    for name in snapshot.settings.opt_out_aggregates:
        if not any(name in host.aggregates | host.open_aggregates for host in snapshot.hosts):
            yield Note(name, Held.OPT_OUT_UNMATCHED(what="aggregate"))
