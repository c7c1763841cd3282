"""A host's power switch in Ironic.

This takes the client, and the link from machine to hypervisor, of Watcher's power action. The
action itself raises AttributeError: when powering off in Watcher 16, and either way in 17.
"""

from typing import Any

from dsm.core.errors import DsmError
from dsm.core.reasons import Switch

SOFT_POWER_VERSION = "1.27"


class Machine:
    def __init__(self, osc: Any, host: str, hypervisor_id: str) -> None:
        self._nodes = osc.ironic().node
        for node in self._nodes.list(detail=True, limit=0):
            if node.extra.get("compute_node_id") == hypervisor_id:
                self._uuid = node.uuid
                return
        raise DsmError(Switch.NO_MACHINE(host=host, hypervisor=hypervisor_id))

    def power_on(self) -> None:
        self._nodes.set_power_state(self._uuid, "on")

    def power_off(self) -> None:
        """Lets the operating system shut down."""
        self._nodes.set_power_state(
            self._uuid, "off", soft=True, os_ironic_api_version=SOFT_POWER_VERSION
        )
