"""DSM's steps as Watcher records them, and what only that record remembers."""

import collections
import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta, timezone
from typing import Any

import msgspec
from msgspec.structs import replace

from dsm.core import limits
from dsm.core.model.activity import Activity, Status
from dsm.core.model.records import Migration
from dsm.core.model.snapshot import Snapshot
from dsm.core.reasons import Lasting, Outcome, Reason, Room
from dsm.openstack.api import Document, parse_time
from dsm.openstack.compute import Compute
from dsm.openstack.inventory import Inventory
from dsm.openstack.options import decision_settings
from dsm.openstack.watcher import Watcher

NOTE = "dsm_note"
PAGE = 100  # Watcher makes two queries for each action that it lists.
_CODES = re.compile(r"^[^:]*: \[([a-z0-9_ ]+)\] ")  # Straight after Watcher's own words.

# What keeps a server in place, by the code with which its move was skipped or failed.
LASTING = {why.code: why() for why in Lasting} | {
    cause.code: Lasting.LAST_MOVE_UNFINISHED()
    for cause in (Outcome.MOVE_TIMED_OUT, Outcome.MOVE_NOT_CONVERGING)
}
# A hypervisor gave up, which is not so when Nova refuses a move, a guest outruns it or a host dies.
FAULTS = {Outcome.MOVE_FAILED.code, Outcome.MOVE_TIMED_OUT.code}
# So long, other hosts are woken in place of one that did not wake.
FAILED_WAKE_COOLDOWN = timedelta(hours=1)


class Action(msgspec.Struct, frozen=True):
    """Named as in Watcher's own objects, which audits use in its place."""

    uuid: str
    action_plan_uuid: str | None
    action_type: str
    state: str
    status_message: str | None
    input_parameters: dict[str, Any]
    created_at: datetime
    updated_at: datetime

    @property
    def kind(self) -> str:
        return self.action_type.removeprefix("dsm_")

    @property
    def code(self) -> str:
        """Why it was done or, if it was not, the innermost cause."""
        if self.state == "SUCCEEDED":
            return self.input_parameters.get("code", "unknown")
        return (codes(self.status_message) or ["unknown"])[-1]

    @property
    def message(self) -> str:
        return words(self.status_message)


def ended_since(watcher: Watcher, since: datetime) -> list[Action]:
    """Oldest first. The API cannot filter by time, so it is read backwards until then."""
    ended = []
    order = {"sort_key": "updated_at", "sort_dir": "desc", "limit": PAGE}
    for one in watcher.pages("/v1/actions/detail", "actions", "uuid", **order):
        if not one["updated_at"] or parse_time(one["updated_at"]) < since:
            break
        is_step = one["action_type"].startswith("dsm_") and one["action_type"] != NOTE
        if is_step and one["state"] in ("SUCCEEDED", "FAILED", "SKIPPED"):
            times = {key: parse_time(one[key]) for key in ("created_at", "updated_at")}
            ended.append(msgspec.convert(one | times, Action))
    return ended[::-1]


def with_real_destinations(actions: list[Action], compute: Compute) -> list[Action]:
    """A move that Nova refused may have gone on to one of its alternatives. Only Nova knows."""
    open_ended = [one for one in actions if one.input_parameters.get("alternatives")]
    if not open_ended:
        return actions
    moves = collections.defaultdict(list)
    for move in compute.migrations(min(one.created_at for one in open_ended)):
        moves[move["instance_uuid"]].append(move)
    real = {
        one.uuid: _with_real_destination(one, moves[one.input_parameters["server"]])
        for one in open_ended
    }
    return [real.get(action.uuid, action) for action in actions]


def _with_real_destination(action: Action, moves: list[Document]) -> Action:
    step = action.input_parameters
    tried = [
        move["dest_compute"]
        for move in sorted(moves, key=lambda move: move["id"])
        if move["dest_compute"] in (step["destination"], *step["alternatives"])
        and action.created_at <= parse_time(move["created_at"]) <= action.updated_at
    ]
    if not tried or tried[-1] == step["destination"]:
        return action
    step = {key: value for key, value in step.items() if not key.startswith("expected")}
    return replace(action, input_parameters=step | {"destination": tried[-1]})


def codes(message: str | None) -> list[str]:
    """Those of an action's reason and of the reasons within it, outermost first."""
    match = _CODES.match(message or "")
    return match[1].split() if match else []


def words(message: str | None) -> str:
    return _CODES.sub("", message or "", count=1)


def codes_in(value: object) -> Iterator[str]:
    if isinstance(value, Reason):
        yield value.code
        value = list(value.details.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from codes_in(item)


def moves_made(actions: Iterable[Any]) -> list[Activity]:
    """Those that Nova was asked for. Its own records would hold tenants' and operators' too."""
    moves = []
    for action in (one for one in actions if one.action_type == "dsm_migrate"):
        found = codes(action.status_message)
        if action.state == "SUCCEEDED" or Outcome.MOVE_ENDED.code in found:
            failure: Status = "aborted" if FAULTS.isdisjoint(found) else "failed"
            time = action.updated_at.replace(tzinfo=timezone.utc)
            move = activity_of(action.action_type, action.input_parameters, time)
            moves.append(replace(move, status=failure if found else "completed"))
    return moves


def with_limits(
    snapshot: Snapshot, section: Any, ended: Iterable[Any], underway: Iterable[Activity] = ()
) -> Snapshot:
    """Add the options of watcher.conf's `[dsm]` section, and the steps that count against them."""
    budget = limits.default_moves_per_hour(len(snapshot.servers))
    settings = decision_settings(section, replace(snapshot.settings, moves_per_hour=budget))
    made = [move for move in moves_made(ended) if snapshot.time - move.time < limits.HOUR]
    return dataclasses.replace(snapshot, settings=settings, activities=[*made, *underway])


def activity_of(action_type: str, step: Mapping[str, Any], time: datetime) -> Activity:
    named: dict[str, Any] = {
        n: step.get(n) for n in ("purpose", "server", "project", "destination")
    }
    return Activity(
        action=action_type.removeprefix("dsm_"),
        time=time,
        host=step.get("source") or step.get("host"),
        **named,
    )


def remember(inventory: Inventory, actions: Iterable[Any], now: datetime) -> None:
    """Nova keeps no trace of a wake, nor of a move that it was never asked for or refused at once.

    Without them the next audit would plan the same step again instead of another.
    """
    hosts = {host.name: host for host in inventory.hosts}
    servers = {server.id: server for server in inventory.servers}
    failures = [move for move in inventory.migrations if move.status == "failed"]
    for action in actions:
        step, time = action.input_parameters, action.updated_at.replace(tzinfo=timezone.utc)
        found = codes(action.status_message)
        if Outcome.OUTAGE.code in found:
            continue  # It says nothing of the server or the host.
        if action.state == "SUCCEEDED" and step.get("code") == Room.FREES_ROOM.code:
            freed = hosts.get(step.get("source") or step["host"])
            hosts |= {freed.name: replace(freed, room_made=time)} if freed else {}
        if action.action_type == "dsm_wake" and (host := hosts.get(step["host"])):
            if action.state == "FAILED" and host.parked and now - time < FAILED_WAKE_COOLDOWN:
                hosts[host.name] = replace(host, excluded=True)
            elif action.state == "SUCCEEDED" and not host.parked:
                hosts[host.name] = replace(host, changed=time)
        elif action.action_type == "dsm_migrate" and (server := servers.get(step["server"])):
            if lasting := next(filter(None, map(LASTING.get, found)), None):
                servers[server.id] = replace(server, movable=False, why_fixed=lasting)
            elif Outcome.MOVE_ENDED.code in found and not _recorded(action, failures):
                reached = step["destination"] if Outcome.MOVE_FAILED.code in found else None
                ends = {"source": step["source"], "destination": reached}
                inventory.migrations.append(
                    Migration(server=server.id, status="failed", time=time, **ends)
                )
    inventory.hosts, inventory.servers = list(hosts.values()), list(servers.values())


def _recorded(action: Any, failures: Iterable[Migration]) -> bool:
    planned = action.created_at.replace(tzinfo=timezone.utc)
    server = action.input_parameters["server"]
    return any(move.server == server and move.time >= planned for move in failures)
