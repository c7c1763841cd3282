"""Stores a DSM strategy's steps as an action plan, in the order that they depend on each other."""

from typing import Any

import msgspec
from oslo_utils import timeutils
from watcher import objects
from watcher.common import utils
from watcher.decision_engine.planner.base import BasePlanner

from dsm.openstack.actions import NOTE
from dsm_watcher import status

objects.register_all()
State = objects.action_plan.State
_IDENTITY = ("resource_id", "host", "source", "destination", "flavor", "resource", "ratio")


class Planner(BasePlanner):
    """A continuous audit that decides the same again refreshes its last plan, if that never ran.

    So months of runs with nothing to do, or of waiting for approval, store one plan.
    """

    def schedule(self, context: Any, audit_id: int, solution: Any) -> Any:
        try:
            return _store(context, solution.strategy.audit, solution)
        except Exception as error:
            raise status.give_up(context, solution.strategy.audit, error) from error


def _store(context: Any, audit: Any, solution: Any) -> Any:
    steps = [action for action in solution.actions if action["action_type"] != NOTE]
    plan, stored = _unchanged_plan(context, audit, steps)
    if plan is None:
        # Not yet RECOMMENDED, so that nobody starts it with half of its actions.
        plan = objects.ActionPlan(
            context,
            uuid=utils.generate_uuid(),
            audit_id=audit.id,
            strategy_id=objects.Strategy.get_by_name(context, solution.strategy.name).id,
            state=State.PENDING,
        )
        plan.create()
    state = objects.action.State.PENDING if steps else objects.action.State.SUCCEEDED
    _store_actions(context, plan, solution.actions, stored, state)
    _store_indicators(context, plan, solution.efficacy_indicators)
    plan.global_efficacy = solution.global_efficacy
    plan.state = State.RECOMMENDED if steps else State.SUCCEEDED
    plan.status_message = None if steps else "Nothing to do."
    plan.updated_at = timeutils.utcnow()  # Even if nothing changed: it shows that the audit ran.
    plan.save()
    return plan


def _unchanged_plan(context: Any, audit: Any, steps: list[Any]) -> tuple[Any, list[Any]]:
    """The audit's last plan and its actions, if those are the same steps and none has run."""
    newest = {"limit": 1, "sort_key": "id", "sort_dir": "desc", "eager": True}
    for plan in objects.ActionPlan.list(context, filters={"audit_id": audit.id}, **newest):
        # Watcher cancels a continuous audit's waiting plan before it asks for the next.
        # One that was triggered may lie in a stopped applier's queue, and would then run twice.
        waiting = plan.state == State.CANCELLED and not (plan.hostname or audit.auto_trigger)
        if waiting if steps else plan.state == State.SUCCEEDED:
            own = {"action_plan_id": plan.id}
            stored = objects.Action.list(context, filters=own, sort_key="id", sort_dir="asc")
            planned = [action for action in stored if action.action_type != NOTE]
            untouched = all(action.state == objects.action.State.PENDING for action in planned)
            if untouched and list(map(_identity, planned)) == list(map(_identity, steps)):
                return plan, stored
    return None, []


def _identity(action: Any) -> tuple[Any, ...]:
    return action["action_type"], *map(action["input_parameters"].get, _IDENTITY)


def _store_actions(context: Any, plan: Any, actions: Any, stored: list[Any], state: str) -> None:
    """The note, if there is one, is last in both lists."""
    uuids = [action.uuid for action in stored]
    uuids += [utils.generate_uuid() for _ in actions[len(stored) :]]
    for n, action in enumerate(actions):
        # An action sees nothing but its input, and Watcher runs it even if a parent failed.
        relies_on = {"relies_on": [uuids[step] for step in action["after"]]}
        # As JSON has it, without tuples or NaN.
        given = msgspec.json.decode(msgspec.json.encode(action["input_parameters"]))
        fields = {
            "input_parameters": given | (relies_on if action["after"] else {}),
            "parents": [uuids[step] for step in sorted([*action["after"], *action["behind"]])],
        }
        if n >= len(stored):
            fields |= {"action_type": action["action_type"], "action_plan_id": plan.id}
            objects.Action(context, uuid=uuids[n], state=state, **fields).create()
        elif any(stored[n][name] != value for name, value in fields.items()):
            changed = objects.Action.get_by_uuid(context, uuids[n], eager=True)
            changed.update(fields)
            changed.save()
    for obsolete in stored[len(actions) :]:
        obsolete.destroy()


def _store_indicators(context: Any, plan: Any, indicators: list[Any]) -> None:
    # Replaced, since Watcher keeps each value in two columns and an update sets only one.
    for old in objects.EfficacyIndicator.list(context, filters={"action_plan_id": plan.id}):
        old.destroy()
    for indicator in indicators:
        objects.EfficacyIndicator(
            context, uuid=utils.generate_uuid(), action_plan_id=plan.id, **indicator
        ).create()
