"""A mechanism driver for a cloud with no switches."""

from typing import Any

from neutron_lib.plugins.ml2 import api


class BindEverything(api.MechanismDriver):
    """Report every port as bound and active, on whichever host asks."""

    def initialize(self) -> None:
        """There is nothing to set up."""

    def bind_port(self, context: Any) -> None:
        context.set_binding(context.segments_to_bind[0][api.ID], "ovs", {}, status="ACTIVE")
