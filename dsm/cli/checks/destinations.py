"""Could each host be emptied, if there were room?"""

from datetime import datetime, timezone

from dsm.cli.checks.finding import Finding
from dsm.core.loss import hosts_without_destination
from dsm.core.state import CloudState
from dsm.core.wording import some
from dsm.openstack.inventory import Inventory
from dsm.telemetry.base import Window


def check_destinations(inventory: Inventory) -> Finding:
    snapshot = inventory.snapshot(Window(datetime.now(timezone.utc), 300, 1))
    if not (stuck := hosts_without_destination(CloudState(snapshot))):
        return Finding("ok", "destinations", "Every host has another that its servers may go to.")
    hosts = some([f"{host} ({why})" for host, why in stuck.items()])
    return Finding(
        "warning",
        "destinations",
        f"No host may take servers from {hosts}.",
        "To balance or drain such a host, give it a peer with its zone, aggregates and CPU.",
    )
