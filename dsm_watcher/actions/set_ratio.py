"""Sets one allocation ratio of one host."""

from typing import Literal

from dsm.openstack.api import NotFound
from dsm.openstack.ratios import Outdated, check_ratio, set_ratio
from dsm_watcher.actions.base import Action, HostInput, Skip


class SetRatioInput(HostInput, kw_only=True, frozen=True):
    resource: Literal["cpu", "memory"]
    previous: float
    ratio: float


class SetRatio(Action):
    """Sets a host's allocation ratio in Placement, which also keeps the original."""

    INPUT = SetRatioInput
    step: SetRatioInput

    def check(self) -> None:
        step = self.step
        self._change = (self.node(step.host).uuid, step.resource, step.previous, step.ratio)
        try:
            check_ratio(self.cloud.placement, *self._change)
        except (Outdated, NotFound) as error:
            raise Skip(*error.args) from None

    def run(self) -> None:
        set_ratio(self.cloud.placement, *self._change)
