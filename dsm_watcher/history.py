"""Watcher's record of actions, read from its database."""

from datetime import datetime
from typing import Any

from watcher import objects
from watcher.common import context

from dsm.openstack.actions import remember  # noqa: F401
from dsm.openstack.inventory import MEMORY

objects.register_all()
State = objects.action.State


def recent_actions(now: datetime) -> list[Any]:
    """Those that have ended, oldest first."""
    filters = {
        "updated_at__gt": (now - MEMORY).replace(tzinfo=None),
        "state__in": (State.SUCCEEDED, State.FAILED, State.SKIPPED),
    }
    order = {"sort_key": "updated_at", "sort_dir": "asc"}
    return objects.Action.list(context.make_context(), filters=filters, **order)


def in_running_plans(action_type: str, state: str) -> list[Any]:
    ongoing, admin = {"state": objects.action_plan.State.ONGOING}, context.make_context()
    return [
        action
        for plan in objects.ActionPlan.list(admin, filters=ongoing)
        for action in objects.Action.list(
            admin, filters={"action_plan_id": plan.id, "state": state}
        )
        if action.action_type == action_type
    ]
