"""Puts a parked host back in service."""

from dsm.core.errors import DsmError
from dsm.core.reasons import Rule, Switch
from dsm.openstack.api import Document
from dsm.openstack.parking import Parking, power_traits
from dsm.openstack.placement import DISABLED_TRAIT
from dsm_watcher.actions.base import Action, Input, Skip, wait_for
from dsm_watcher.options import CONF
from dsm_watcher.power import Machine


class WakeInput(Input, kw_only=True, frozen=True):
    host: str


class Wake(Action):
    """Enables a host that DSM parked, after powering it on if DSM powered it off."""

    INPUT = WakeInput
    step: WakeInput

    def check(self) -> None:
        self._node = self.node(self.step.host)
        service, parking = self._own_service()
        if service["state"] != "up" and not (parking and parking.powered_off):
            raise Skip(Switch.NOT_WOKEN(host=self.step.host, why=Rule.DOWN()))

    def run(self) -> None:
        host, timeout_s = self.step.host, CONF.dsm.wake_timeout
        placement, provider = self.cloud.placement, self._node.hypervisor["id"]
        service, parking = self._own_service()
        if parking and parking.powered_off:
            if not Parking.of(service):  # Its reports will soon make the trait look out of date.
                self.cloud.compute.disable(service, parking.reason)
                service, _ = self._own_service()
            Machine(self.osc, host, provider).power_on()
            if not wait_for(lambda: self._is_back(service), timeout_s):
                raise DsmError(Switch.STILL_DOWN(host=host, seconds=timeout_s))
        if self._own_service()[1]:
            self.cloud.compute.enable(service)
        if marks := power_traits(self._node.provider.traits):
            placement.change_traits(provider, (), marks)
        # Until this trait goes, the scheduler refuses the moves that wait for the host.
        if not wait_for(lambda: DISABLED_TRAIT not in placement.traits(provider), timeout_s):
            raise DsmError(Switch.STILL_BARRED(host=host, trait=DISABLED_TRAIT))

    def _own_service(self) -> tuple[Document, Parking | None]:
        service = self.cloud.compute.service(self.step.host)
        parking = Parking.of_node(self._node._replace(service=service), CONF.dsm_inventory)
        if service["status"] != "enabled" and not parking:
            reason = service["disabled_reason"] or "no reason given"
            raise Skip(Switch.TAKEN_OVER(host=self.step.host, reason=reason))
        return service, parking

    def _is_back(self, before: Document) -> bool:
        """A host that was only just powered off still shows as up, so look for a new heartbeat."""
        now, _ = self._own_service()
        has_reported = before["state"] != "up" or now["updated_at"] != before["updated_at"]
        return now["state"] == "up" and has_reported
