"""What only Watcher's record of actions remembers, added to the inventory."""

from collections.abc import Iterable
from datetime import datetime, timedelta, timezone
from typing import Any

from msgspec.structs import replace
from watcher import objects
from watcher.common import context

from dsm.core.model.records import Migration
from dsm.openstack.inventory import MEMORY, Inventory

objects.register_all()
State = objects.action.State

# Marks the message of a move that was skipped, or failed, for a cause that will not soon pass.
STAYS = "The server stays put: "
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


def remember(inventory: Inventory, actions: Iterable[Any], now: datetime) -> None:
    """Nova keeps no trace of a wake, nor of a move that it was never asked for or refused at once.

    Without them the next audit would plan the same step again instead of another.
    """
    hosts = {host.name: host for host in inventory.hosts}
    servers = {server.id: server for server in inventory.servers}
    failures = [move for move in inventory.migrations if move.status == "failed"]
    for action in actions:
        step, time = action.input_parameters, action.updated_at.replace(tzinfo=timezone.utc)
        if action.action_type == "dsm_wake" and (host := hosts.get(step["host"])):
            if action.state == State.FAILED and host.parked and now - time < FAILED_WAKE_REST:
                hosts[host.name] = replace(host, excluded=True)
            elif action.state == State.SUCCEEDED and not host.parked:
                hosts[host.name] = replace(host, changed=time)
        elif action.action_type == "dsm_migrate" and (server := servers.get(step["server"])):
            if lasting := (action.status_message or "").partition(STAYS)[2]:
                servers[server.id] = replace(server, movable=False, why_fixed=lasting.rstrip("."))
            elif action.state == State.FAILED and not _recorded(action, failures):
                ends = {"source": step["source"], "destination": step["destination"]}
                inventory.migrations.append(
                    Migration(server=server.id, status="failed", time=time, **ends)
                )
    inventory.hosts, inventory.servers = list(hosts.values()), list(servers.values())


def _recorded(action: Any, failures: Iterable[Migration]) -> bool:
    planned = action.created_at.replace(tzinfo=timezone.utc)
    server = action.input_parameters["server"]
    return any(move.server == server and move.time >= planned for move in failures)
