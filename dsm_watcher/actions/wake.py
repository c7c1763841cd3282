"""Puts a parked host back in service."""

from dsm.openstack.returning import Waking
from dsm_watcher import connection
from dsm_watcher.actions.host import HostAction, skipping
from dsm_watcher.options import CONF


class Wake(HostAction):
    """Enables a host that DSM parked, after powering it on if DSM powered it off."""

    def check(self) -> None:
        self._waking = Waking(self.cloud, self.node(self.step.host), CONF.dsm_inventory)
        with skipping():
            self._waking.check()

    def run(self) -> None:
        self._waking.run(connection.ironic(), CONF.dsm.wake_timeout)
