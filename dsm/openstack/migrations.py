"""Nova's migration records as `Migration` records."""

from collections.abc import Iterable, Mapping
from typing import Literal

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
        migrations.append(
            Migration(
                server=server_id,
                source=record["source_compute"],
                destination=record["dest_compute"],
                status=_status(
                    record, None if server_id in moved_since else servers.get(server_id)
                ),
                time=parse_time(record["updated_at"] or record["created_at"]),
            )
        )
        moved_since.add(server_id)
    return migrations[::-1]


def _status(record: Document, server: Document | None) -> Literal["running", "completed", "failed"]:
    """Only a server's newest record can be running: Nova leaves others unfinished for ever."""
    if record["status"] in FAILED:
        return "failed"
    if server is None:
        return "completed" if record["status"] in COMPLETED else "failed"
    arrived = server[HOST] == record["dest_compute"]
    if record["status"] in COMPLETED:
        # It may have ended after the server was read.
        return (
            "running" if server[HOST] == record["source_compute"] and not arrived else "completed"
        )
    if server[TASK]:
        return "running"
    return "completed" if arrived else "failed"
