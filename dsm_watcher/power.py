"""A host's power switch, through Watcher's settings for Ironic or MAAS."""

from typing import Any

from watcher.applier.actions.change_node_power_state import ChangeNodePowerState
from watcher.common.metal_helper import factory

from dsm.core.errors import DsmError


class Machine:
    def __init__(self, osc: Any, host: str, hypervisor_name: str) -> None:
        self._osc, self._host = osc, host
        for node in factory.get_helper(osc).list_compute_nodes():
            if node.get_hypervisor_hostname() == hypervisor_name:
                self._node = node
                return
        raise DsmError(
            f"Neither Ironic nor MAAS has a machine for {host}. An Ironic node needs the "
            "hypervisor's UUID as its `extra/compute_node_id`."
        )

    def power_on(self) -> None:
        action = ChangeNodePowerState({}, self._osc)
        action.input_parameters = {"resource_id": self._node.get_id(), "state": "on"}
        if not action.execute():
            raise DsmError(f"{self._host} did not power on. Check its management controller.")

    def power_off(self) -> None:
        # Watcher's action fails before it gets this far, on a `to_dict` that hypervisors lack.
        self._node.set_power_state("off")
