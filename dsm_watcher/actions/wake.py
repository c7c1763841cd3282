"""Puts a parked host back in service."""

from dsm.core.errors import DsmError
from dsm.openstack.api import Document
from dsm.openstack.parking import Parking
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
        self._provider = self.hypervisor(self.step.host)["id"]
        service = self._own_service()
        parking = Parking.of(service)
        if service["state"] != "up" and not (parking and parking.powered_off):
            raise Skip(f"{self.step.host} is down.")

    def run(self) -> None:
        host, timeout_s = self.step.host, CONF.dsm.wake_timeout
        service = self._own_service()
        if (parking := Parking.of(service)) and parking.powered_off:
            Machine(self.osc, host, self._provider).power_on()
            if not wait_for(lambda: self._is_back(service), timeout_s):
                raise DsmError(f"{host} is powered on, but not up after {timeout_s} s.")
        if Parking.of(self._own_service()):
            self.cloud.compute.enable(service)
        # Until this trait goes, the scheduler refuses the moves that wait for the host.
        placement, provider = self.cloud.placement, self._provider
        if not wait_for(lambda: DISABLED_TRAIT not in placement.traits(provider), timeout_s):
            raise DsmError(f"{host} is enabled, but Placement still marks it {DISABLED_TRAIT}.")

    def _own_service(self) -> Document:
        service = self.cloud.compute.service(self.step.host)
        if service["status"] != "enabled" and not Parking.of(service):
            reason = service["disabled_reason"] or "no reason given"
            raise Skip(f"{self.step.host} was disabled by someone else ({reason}).")
        return service

    def _is_back(self, before: Document) -> bool:
        """A host that was only just powered off still shows as up, so look for a new heartbeat."""
        now = self._own_service()
        has_reported = before["state"] != "up" or now["updated_at"] != before["updated_at"]
        return now["state"] == "up" and has_reported
