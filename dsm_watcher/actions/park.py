"""Takes an empty host out of service."""

import time
from datetime import datetime, timezone

from dsm.core.errors import DsmError
from dsm.openstack.api import Document
from dsm.openstack.hosts import as_hosts, read_nodes
from dsm.openstack.parking import Parking
from dsm_watcher import connection, recheck
from dsm_watcher.actions.base import Action, Input, Skip, wait_for
from dsm_watcher.options import CONF
from dsm_watcher.power import Machine

# Nova frees a source's allocation a moment after it reports a move as completed.
RELEASE_PATIENCE_S = 15
# A late arrival survives on a host that is only disabled, and the next audit wakes that.
POLLS_BEFORE_POWER_OFF = 6


class ParkInput(Input, kw_only=True, frozen=True):
    host: str
    # What the plan counted on leaving free on like hosts.
    spare_vcpus: float = 0
    spare_memory_mb: float = 0


class Park(Action):
    """Disables a host that is empty, and powers it off if watcher.conf says so."""

    INPUT = ParkInput
    step: ParkInput

    def check(self) -> None:
        host = self.step.host
        self._provider = self.hypervisor(host)["id"]
        if why := self._why_needed():
            raise Skip(f"{host} stays in service: {why}.")
        self._service_in_use()

    def run(self) -> None:
        host = self.step.host
        machine = None
        if CONF.dsm.power_off_parked_hosts:
            machine = Machine(self.osc, host, self._provider)
        service, parking = self._service_in_use(), Parking(datetime.now(timezone.utc))
        try:
            self.cloud.compute.disable(service, parking.reason)
            # The scheduler may have chosen the host just before it was disabled.
            time.sleep(CONF.nova.migration_interval * (POLLS_BEFORE_POWER_OFF if machine else 1))
            if why := self._why_needed():
                raise DsmError(f"{host} was put back in service: {why}.")
        except Exception:
            if Parking.of(self.cloud.compute.service(host)):
                self.cloud.compute.enable(service)
            raise
        if machine and Parking.of(self.cloud.compute.service(host)):
            # The mark comes first, so that a crash leaves no host off that DSM would not wake.
            self.cloud.compute.disable(service, parking._replace(powered_off=True).reason)
            machine.power_off()

    def _service_in_use(self) -> Document:
        """Parking a host that an operator disabled would let DSM wake it later."""
        service = self.cloud.compute.service(self.step.host)
        if service["status"] != "enabled":
            raise Skip(f"{self.step.host} is already disabled.")
        if service["state"] != "up":
            raise Skip(f"{self.step.host} is down.")
        return service

    def _why_needed(self) -> str | None:
        step, cloud = self.step, self.cloud
        if servers := cloud.compute.servers(host=step.host):
            return f"server {servers[0]['id']} is on it"
        if not wait_for(
            lambda: not any(cloud.placement.usages(self._provider).values()), RELEASE_PATIENCE_S
        ):
            return "Placement shows allocations on it"
        nodes = read_nodes(cloud, mirror=connection.mirror())
        hosts = {host.name: host for host in as_hosts(nodes, CONF.dsm_inventory)}
        vcpus, memory_mb = recheck.room_beside(hosts[step.host], hosts.values())
        if vcpus < step.spare_vcpus or memory_mb < step.spare_memory_mb:
            return "the other hosts have less room for new servers than the plan counted on"
        return None
