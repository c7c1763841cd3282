"""Marks a host as drained."""

from datetime import datetime, timezone

from dsm.core.reasons import Rule, Switch
from dsm.openstack.parking import Parking, drained_reason, power_traits
from dsm_watcher.actions.base import Action, HostInput, Skip
from dsm_watcher.options import CONF


class Disable(Action):
    """Disables a host that is to be emptied, until `dsm undrain` returns it."""

    INPUT = HostInput
    step: HostInput

    def check(self) -> None:
        self._node = self.node(self.step.host)
        parking = Parking.of_node(self._node, CONF.dsm_inventory)
        if parking and parking.powered_off:  # Only a wake powers it on, by that mark.
            raise Skip(Switch.NOT_DISABLED(host=self.step.host, why=Rule.DOWN()))

    def run(self) -> None:
        # Left by a wake by hand, these would make a failure during the work look like parking.
        if marks := power_traits(self._node.provider.traits):
            self.cloud.placement.change_traits(self._node.uuid, (), marks)
        service = self.cloud.compute.service(self.step.host)
        # An operator's reason stays, or `dsm undrain` could undo their decision.
        if service["status"] == "enabled" or Parking.of(service):
            self.cloud.compute.disable(service, drained_reason(datetime.now(timezone.utc)))
