"""Takes an empty host out of service."""

import time
from datetime import datetime, timezone

from msgspec.structs import replace

from dsm.core.errors import DsmError
from dsm.core.model import plan
from dsm.core.reasons import Reason, Rule, Switch
from dsm.core.state import CloudState
from dsm.openstack.api import Document
from dsm.openstack.inventory import read_inventory
from dsm.openstack.parking import Parking, may_power_off, power_traits
from dsm.openstack.power import Machine
from dsm.telemetry.base import Window
from dsm_watcher import connection
from dsm_watcher.actions.base import Action, HostInput, Skip, wait_for
from dsm_watcher.options import CONF

# Nova frees a source's allocation a moment after it reports a move as completed.
RELEASE_TIMEOUT_S = 15
# A late arrival survives on a host that is only disabled, and the next audit wakes that.
POLLS_BEFORE_POWER_OFF = 6


class ParkInput(HostInput, kw_only=True, frozen=True):
    spare_hosts: int = 0


class Park(Action):
    """Disables a host that is empty, and powers it off if watcher.conf says so."""

    INPUT = ParkInput
    step: ParkInput

    def check(self) -> None:
        host = self.step.host
        self._node = self.node(host)
        self._service_in_use()
        if why := self._why_needed():
            raise Skip(Switch.NOT_TAKEN_OUT(host=host, why=why))

    def run(self) -> None:
        host = self.step.host
        machine = None
        if may_power_off(self._node, CONF.dsm_inventory):
            machine = Machine(connection.ironic(), self._node)
        service, parking = self._service_in_use(), Parking(datetime.now(timezone.utc))
        try:
            self.cloud.compute.disable(service, parking.reason)
            # The scheduler may have chosen the host just before it was disabled.
            time.sleep(CONF.nova.migration_interval * (POLLS_BEFORE_POWER_OFF if machine else 1))
            if why := self._why_needed():
                raise DsmError(Switch.PUT_BACK(host=host, why=why))
        except Exception:
            if Parking.of(self.cloud.compute.service(host)):
                self.cloud.compute.enable(service)
            raise
        if machine and Parking.of(self.cloud.compute.service(host)):
            # The marks come first, so that a crash leaves no host off that DSM would not wake.
            earlier = power_traits(self._node.provider.traits)
            self.cloud.placement.change_traits(self._node.uuid, [parking.power_trait], earlier)
            self.cloud.compute.disable(service, parking._replace(powered_off=True).reason)
            machine.power_off()

    def _service_in_use(self) -> Document:
        """Parking a host that an operator disabled would let DSM wake it later."""
        service = self.cloud.compute.service(self.step.host)
        if service["status"] != "enabled":
            raise Skip(Switch.NOT_TAKEN_OUT(host=self.step.host, why=Rule.DISABLED()))
        if service["state"] != "up":
            raise Skip(Switch.NOT_TAKEN_OUT(host=self.step.host, why=Rule.DOWN()))
        return service

    def _why_needed(self) -> Reason | None:
        """Judged as if the host were in service, also once it has been disabled."""
        host, cloud = self.step.host, self.cloud
        if not cloud.compute.servers(host=host):
            usages = cloud.placement.usages
            wait_for(lambda: not any(usages(self._node.uuid).values()), RELEASE_TIMEOUT_S)
        inventory = read_inventory(cloud, CONF.dsm_inventory, cache=connection.list_cache())
        inventory.hosts = [
            replace(one, enabled=True, parked=False) if one.name == host else one
            for one in inventory.hosts
        ]
        window = Window(datetime.now(timezone.utc), CONF.dsm.sample_interval, 0)
        step = plan.Park(
            host=host, spare_hosts=self.step.spare_hosts, reason=Rule.STATED(text=self.step.reason)
        )
        return next(iter(CloudState(inventory.snapshot(window)).check(step)), None)
