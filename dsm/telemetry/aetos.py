"""Aetos is Prometheus behind Keystone. Only the admin and service roles see the whole cloud."""

from keystoneauth1.session import Session

from dsm.telemetry import connection
from dsm.telemetry.prometheus import Prometheus


class Aetos(Prometheus):
    watcher_group = "aetos_client"

    def connect(self, keystone: Session | None) -> connection.Connection:
        return connection.through_keystone(
            self.conf,
            "Aetos",
            keystone,
            service_type="metric-storage",
            interface=self.of_watcher("interface") or "public",
            region_name=self.of_watcher("region_name"),
        )
