"""Put a host that DSM parked or drained back in service."""

from typing import Any

from dsm.core.errors import DsmError
from dsm.core.reasons import Rule, Switch
from dsm.openstack.api import Document
from dsm.openstack.cloud import Cloud
from dsm.openstack.nodes import Node
from dsm.openstack.parking import Parking, is_drained, power_traits
from dsm.openstack.placement import DISABLED_TRAIT
from dsm.openstack.power import Ironic, Machine
from dsm.openstack.waiting import wait_for


class Waking:
    def __init__(self, cloud: Cloud, node: Node, settings: Any) -> None:
        self._cloud, self._node, self._settings = cloud, node, settings

    def check(self) -> None:
        service, parking = self._own_service()
        if service["state"] != "up" and not (parking and parking.powered_off):
            raise DsmError(Switch.NOT_WOKEN(host=self._node.host, why=Rule.DOWN()))

    def run(self, ironic: Ironic, timeout_s: float) -> None:
        cloud, node = self._cloud, self._node
        service, parking = self._own_service()
        if parking and parking.powered_off:
            if not Parking.of(service):  # Its reports will soon make the trait look out of date.
                cloud.compute.disable(service, parking.reason)
                service, _ = self._own_service()
            Machine(ironic, node).power_on()
            if not wait_for(lambda: has_reported(self._own_service()[0], service), timeout_s):
                raise DsmError(Switch.STILL_DOWN(host=node.host, seconds=timeout_s))
        if self._own_service()[1]:
            cloud.compute.enable(service)
        if marks := power_traits(node.provider.traits):
            cloud.placement.change_traits(node.uuid, (), marks)
        _await_scheduler(cloud, node, timeout_s)

    def _own_service(self) -> tuple[Document, Parking | None]:
        service = self._cloud.compute.service(self._node.host)
        parking = Parking.of_node(self._node._replace(service=service), self._settings)
        if service["status"] != "enabled" and not parking:
            raise taken_over(service)
        return service, parking


def undrain(cloud: Cloud, node: Node, timeout_s: float) -> None:
    service = cloud.compute.service(node.host)
    if service["status"] != "enabled":
        if Parking.of(service):
            raise DsmError(Switch.NOT_RETURNED(host=service["host"], why=Rule.PARKED()))
        if not is_drained(service):
            raise taken_over(service)
        if service["state"] != "up":
            raise DsmError(Switch.NOT_RETURNED(host=service["host"], why=Rule.DOWN()))
    cloud.compute.enable(service)
    _await_scheduler(cloud, node, timeout_s)


def has_reported(service: Document, before: Document) -> bool:
    """A host that has only just gone down still shows as up, so look for a new heartbeat."""
    is_new = before["state"] != "up" or service["updated_at"] != before["updated_at"]
    return service["state"] == "up" and is_new


def _await_scheduler(cloud: Cloud, node: Node, timeout_s: float) -> None:
    """Until this trait goes, the scheduler refuses the moves that wait for the host."""
    if not wait_for(lambda: DISABLED_TRAIT not in cloud.placement.traits(node.uuid), timeout_s):
        raise DsmError(Switch.STILL_BARRED(host=node.host, trait=DISABLED_TRAIT))


def taken_over(service: Document) -> DsmError:
    reason = service["disabled_reason"] or "no reason given"
    return DsmError(Switch.TAKEN_OVER(host=service["host"], reason=reason))
