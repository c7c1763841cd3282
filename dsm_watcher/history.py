"""What only Watcher's record of actions remembers, added to the inventory."""

from collections.abc import Iterable
from datetime import datetime, timedelta, timezone
from typing import Any

from msgspec.structs import replace
from watcher import objects
from watcher.common import context

from dsm.core.model.records import Migration
from dsm.core.reasons import Outcome
from dsm.core.reasons.actions import Lasting
from dsm.openstack.inventory import MEMORY, Inventory
from dsm_watcher import status

objects.register_all()
State = objects.action.State

# What keeps a server in place, by the code with which its move was skipped or failed.
LASTING = {why.code: why() for why in Lasting} | {
    cause.code: Lasting.LAST_MOVE_UNFINISHED()
    for cause in (Outcome.MOVE_TIMED_OUT, Outcome.MOVE_NOT_CONVERGING)
}
# So long, other hosts are woken in place of one that did not wake.
FAILED_WAKE_REST = timedelta(hours=1)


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


def remember(inventory: Inventory, actions: Iterable[Any], now: datetime) -> None:
    """Nova keeps no trace of a wake, nor of a move that it was never asked for or refused at once.

    Without them the next audit would plan the same step again instead of another.
    """
    hosts = {host.name: host for host in inventory.hosts}
    servers = {server.id: server for server in inventory.servers}
    failures = [move for move in inventory.migrations if move.status == "failed"]
    for action in actions:
        step, time = action.input_parameters, action.updated_at.replace(tzinfo=timezone.utc)
        codes = status.codes(action.status_message)
        if Outcome.OUTAGE.code in codes:
            continue  # It says nothing of the server or the host.
        if action.action_type == "dsm_wake" and (host := hosts.get(step["host"])):
            if action.state == State.FAILED and host.parked and now - time < FAILED_WAKE_REST:
                hosts[host.name] = replace(host, excluded=True)
            elif action.state == State.SUCCEEDED and not host.parked:
                hosts[host.name] = replace(host, changed=time)
        elif action.action_type == "dsm_migrate" and (server := servers.get(step["server"])):
            if lasting := next(filter(None, map(LASTING.get, codes)), None):
                servers[server.id] = replace(server, movable=False, why_fixed=lasting)
            elif Outcome.MOVE_ENDED.code in codes and not _recorded(action, failures):
                reached = step["destination"] if Outcome.MOVE_FAILED.code in codes else None
                ends = {"source": step["source"], "destination": reached}
                inventory.migrations.append(
                    Migration(server=server.id, status="failed", time=time, **ends)
                )
    inventory.hosts, inventory.servers = list(hosts.values()), list(servers.values())


def _recorded(action: Any, failures: Iterable[Migration]) -> bool:
    planned = action.created_at.replace(tzinfo=timezone.utc)
    server = action.input_parameters["server"]
    return any(move.server == server and move.time >= planned for move in failures)
