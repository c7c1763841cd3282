"""Whether DSM may confirm a resize. That deletes the old disk, and cannot be undone."""

from datetime import datetime, timezone

import numpy as np

from dsm.core.errors import Unavailable
from dsm.core.model.records import Server
from dsm.core.model.usage import Usage
from dsm.core.reasons import Fixed, Reason, Rule, Sizing
from dsm.core.strategies.rightsize.resize import why_out_of_place
from dsm.openstack.api import Document, parse_time
from dsm.openstack.inventory import read_inventory
from dsm.openstack.scope import Scope
from dsm.openstack.servers import HOST, STATE, is_running, why_untouchable
from dsm.telemetry.base import Window
from dsm_watcher import connection
from dsm_watcher.options import CONF

OPT_IN = "dsm:resize"  # Server metadata.
RECENT_SAMPLES = 12


def has_opted_in(server: Document) -> bool:
    return server["metadata"].get(OPT_IN, "").strip().lower() == "true"


def awaits_verdict(server: Document) -> bool:
    return server[STATE] == "resized"


def why_unconfirmed(server: Document, scope: list[Document] | None) -> Reason | None:
    compute = connection.cloud().compute
    if not awaits_verdict(server):
        return Rule.WRONG_STATE(state=server["status"])
    resize = next(iter(compute.migrations(instance_uuid=server["id"])), {})
    own = ("resize", compute.session.get_user_id())
    if (resize.get("migration_type"), resize.get("user_id")) != own:
        return Sizing.RESIZED_BY_ANOTHER()
    if not has_opted_in(server):
        return Sizing.NOT_OPTED_IN(key=OPT_IN)
    return (
        why_untouchable(server)
        or _why_on_wrong_host(resize["source_compute"], server[HOST], scope)
        or (_why_silent(server, resize) if is_running(server) else Fixed.GUEST_NOT_RUNNING())
    )


def recent_use(server: Document, end: datetime, samples: int = RECENT_SAMPLES) -> Usage:
    size = server["flavor"]
    record = Server(id=server["id"], host=server[HOST], vcpus=size["vcpus"], memory_mb=size["ram"])
    window = Window(end, CONF.dsm.sample_interval, samples)
    return connection.telemetry().server_use([record], window)


def _why_on_wrong_host(source: str, host: str, scope: list[Document] | None) -> Reason | None:
    inventory = read_inventory(connection.cloud(), CONF.dsm_inventory, hosts={source, host})
    opted_out = {"host_aggregates": [{"name": name} for name in CONF.dsm.opt_out_aggregates]}
    Scope([*(scope or ()), {"compute": [{"exclude": [opted_out]}]}]).apply(inventory)
    hosts = {record.name: record for record in inventory.hosts}
    if unknown := {source, host} - hosts.keys():
        return Rule.UNKNOWN(name=min(unknown))
    return why_out_of_place(hosts[source], hosts[host]) if hosts[host].up else Rule.SOURCE_DOWN()


def _why_silent(server: Document, resize: Document) -> Reason | None:
    """To the hypervisor, a guest that hangs in its boot loader is running too."""
    now = datetime.now(timezone.utc)
    try:
        if not (recent_use(server, parse_time(resize["created_at"])).memory > 0).any():
            return None  # It did not report before either.
        use = recent_use(server, now, samples=1)
    except Unavailable:
        return Sizing.RESIZED_GUEST_UNMEASURED()
    # For a while, a store goes on giving the old guest's last sample.
    is_new = (now - parse_time(resize["updated_at"])).total_seconds() >= CONF.dsm.resize_report_time
    if is_new and (use.memory > 0).any():
        return None
    is_measured = is_new and np.isfinite(use.cpu).any()
    return Sizing.RESIZED_GUEST_SILENT() if is_measured else Sizing.RESIZED_GUEST_UNMEASURED()
