"""Nova's migration records as `Migration` records."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Literal

from msgspec.structs import replace

from dsm.core.model.records import Migration
from dsm.openstack.api import Document, parse_time
from dsm.openstack.servers import HOST, TASK

COMPLETED = {"completed", "confirmed", "confirming", "done", "finished"}
FAILED = {"cancelled", "error", "failed", "reverted"}


def as_migrations(
    newest_first: Iterable[Document], servers: Mapping[str, Document]
) -> list[Migration]:
    """Oldest first. `servers` must have been read before the migrations."""
    migrations, moved_since = [], set()
    for record in newest_first:
        server_id = record["instance_uuid"]
        server = servers.get(server_id)
        migrations += _moves(record, server, is_newest=server_id not in moved_since)
        moved_since.add(server_id)
    return migrations[::-1]


def _moves(record: Document, server: Document | None, is_newest: bool) -> list[Migration]:
    """Newest first."""
    began = parse_time(record["created_at"])
    move = Migration(
        server=record["instance_uuid"],
        source=record["source_compute"],
        destination=record["dest_compute"],
        status=_status(record, server if is_newest else None),
        time=_changed(record),
    )
    if record["status"] == "reverted":  # Its owner's choice: it went there, and came back.
        back = replace(move, status="completed", source=move.destination, destination=move.source)
        return [back, replace(move, status="completed", time=began)]
    if move.status == "failed" and not (server and _may_be_the_hosts_fault(record)):
        return [replace(move, destination=None)]
    if move.status == "completed" and record["migration_type"] != "live-migration":
        # The guest left its source at the start. The record changes again at the confirm.
        return [replace(move, time=began)]
    return [move]


def _changed(record: Document) -> datetime:
    return parse_time(record["updated_at"] or record["created_at"])


def _may_be_the_hosts_fault(record: Document) -> bool:
    """A tenant can make a resize fail, and keep a move from converging until it is cancelled."""
    return record["migration_type"] != "resize" and record["status"] != "cancelled"


def _status(record: Document, server: Document | None) -> Literal["running", "completed", "failed"]:
    """Only a server's newest record can be running: Nova leaves others unfinished for ever."""
    if record["status"] in FAILED:
        return "failed"
    if server is None:
        return "completed" if record["status"] in COMPLETED else "failed"
    arrived = server[HOST] == record["dest_compute"]
    if record["status"] in COMPLETED:
        # It may have ended after the server was read. One that changed later was unshelved there.
        is_older = parse_time(server["updated"]) <= _changed(record)
        is_behind = is_older and server[HOST] == record["source_compute"] and not arrived
        return "running" if is_behind else "completed"
    if server[TASK]:
        return "running"
    return "completed" if arrived else "failed"
