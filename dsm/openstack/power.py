"""A host's power switch in Ironic.

This takes the link from machine to hypervisor of Watcher's power action. The action itself raises
AttributeError: when powering off in Watcher 16, and either way in 17.
"""

from typing import Any

from dsm.core.errors import DsmError
from dsm.core.reasons import Switch
from dsm.openstack.api import Api
from dsm.openstack.nodes import Node


class Ironic(Api):
    name = "Ironic"
    service_type = "baremetal"
    microversion = "1.27"  # Can power off softly.

    def __init__(self, session: Any, **endpoint: Any) -> None:
        super().__init__(session, version="1", **endpoint)


class Machine:
    def __init__(self, ironic: Ironic, node: Node) -> None:
        self._ironic = ironic
        for machine in ironic.pages("/nodes/detail", "nodes", "uuid"):
            if machine["extra"].get("compute_node_id") == node.uuid:
                self._path = f"/nodes/{machine['uuid']}/states/power"
                return
        raise DsmError(Switch.NO_MACHINE(host=node.host, hypervisor=node.uuid))

    def power_on(self) -> None:
        self._ironic.put(self._path, {"target": "power on"})

    def power_off(self) -> None:
        """Lets the operating system shut down."""
        self._ironic.put(self._path, {"target": "soft power off"})
