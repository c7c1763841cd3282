"""Watcher's record of actions, read from its database."""

from datetime import datetime, timedelta, timezone
from typing import Any

from msgspec.structs import replace
from watcher import objects
from watcher.common import context

from dsm.core.model.activity import Activity
from dsm.openstack.actions import NOTE, activity_of
from dsm.openstack.inventory import LOOKBACK

objects.register_all()
State = objects.action.State


def recent_actions(now: datetime, within: timedelta = LOOKBACK) -> list[Any]:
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
            activity_of(action.action_type, action.input_parameters, now),
            status="running" if action.state == State.ONGOING else "pending",
        )
        for action in _of_running_plans(*states)
        if action.action_type.startswith("dsm_") and action.action_type != NOTE
    ]


def _of_running_plans(*states: str) -> list[Any]:
    ongoing, admin = {"state": objects.action_plan.State.ONGOING}, context.make_context()
    return [
        action
        for plan in objects.ActionPlan.list(admin, filters=ongoing)
        for action in objects.Action.list(
            admin, filters={"action_plan_id": plan.id, "state__in": states}
        )
    ]
