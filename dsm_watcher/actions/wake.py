"""Puts a parked host back in service."""

from dsm.core.errors import DsmError, Unavailable
from dsm.openstack.returning import Waking
from dsm_watcher import connection
from dsm_watcher.actions.base import Action, HostInput, Skip
from dsm_watcher.options import CONF


class Wake(Action):
    """Enables a host that DSM parked, after powering it on if DSM powered it off."""

    INPUT = HostInput
    step: HostInput

    def check(self) -> None:
        self._waking = Waking(self.cloud, self.node(self.step.host), CONF.dsm_inventory)
        try:
            self._waking.check()
        except Unavailable:
            raise
        except DsmError as objection:
            raise Skip(*objection.args) from None

    def run(self) -> None:
        self._waking.run(connection.ironic(), CONF.dsm.wake_timeout)
