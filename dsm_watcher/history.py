"""Watcher's record of actions, read from its database."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta, timezone
from typing import Any

from msgspec.structs import replace
from watcher import objects
from watcher.common import context

from dsm.core.model.activity import Activity, Status
from dsm.core.reasons import Outcome
from dsm.openstack.actions import NOTE, codes, remember  # noqa: F401
from dsm.openstack.inventory import MEMORY

objects.register_all()
State = objects.action.State
# A hypervisor gave up, which is not so when Nova refuses a move, a guest outruns it or a host dies.
FAULTS = {Outcome.MOVE_FAILED.code, Outcome.MOVE_TIMED_OUT.code}


def recent_actions(now: datetime, within: timedelta = MEMORY) -> list[Any]:
    """Those that have ended, oldest first."""
    filters = {
        "updated_at__gt": (now - within).replace(tzinfo=None),
        "state__in": (State.SUCCEEDED, State.FAILED, State.SKIPPED),
    }
    order = {"sort_key": "updated_at", "sort_dir": "asc"}
    return objects.Action.list(context.make_context(), filters=filters, **order)


def in_running_plans(action_type: str, state: str) -> list[Any]:
    return [action for action in _of_running_plans(state) if action.action_type == action_type]


def underway(*states: str) -> list[Activity]:
    """The steps of running plans that are in one of these states."""
    now = datetime.now(timezone.utc)
    return [
        replace(
            as_activity(action.action_type, action.input_parameters, now),
            status="running" if action.state == State.ONGOING else "pending",
        )
        for action in _of_running_plans(*states)
        if action.action_type.startswith("dsm_") and action.action_type != NOTE
    ]


def moves_made(actions: Iterable[Any]) -> list[Activity]:
    """Those that Nova was asked for. Its own records would hold tenants' and operators' too."""
    moves = []
    for action in (one for one in actions if one.action_type == "dsm_migrate"):
        found = codes(action.status_message)
        if action.state == State.SUCCEEDED or Outcome.MOVE_ENDED.code in found:
            failure: Status = "aborted" if FAULTS.isdisjoint(found) else "failed"
            time = action.updated_at.replace(tzinfo=timezone.utc)
            move = as_activity(action.action_type, action.input_parameters, time)
            moves.append(replace(move, status=failure if found else "completed"))
    return moves


def as_activity(action_type: str, step: Mapping[str, Any], time: datetime) -> Activity:
    return Activity(
        action=action_type.removeprefix("dsm_"),
        time=time,
        host=step.get("source") or step.get("host"),
        **{name: step.get(name) for name in ("purpose", "server", "project", "destination")},
    )


def _of_running_plans(*states: str) -> list[Any]:
    ongoing, admin = {"state": objects.action_plan.State.ONGOING}, context.make_context()
    return [
        action
        for plan in objects.ActionPlan.list(admin, filters=ongoing)
        for action in objects.Action.list(
            admin, filters={"action_plan_id": plan.id, "state__in": states}
        )
    ]
