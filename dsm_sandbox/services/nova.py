"""Nova's API, its conductor and a compute service for each simulated host, in one process."""

import functools
import sys
import threading
import uuid
from typing import Any

from dsm_sandbox import config
from dsm_sandbox.services import common
from dsm_sandbox.settings import Host, State


class Computes:
    """The running compute services, kept in line with the hosts in the state folder."""

    def __init__(self) -> None:
        self._services: dict[Host, Any] = {}
        self._lock = threading.Lock()

    def sync(self) -> None:
        from nova import context, service
        from nova.objects import host_mapping
        from nova.scheduler.client import report

        with self._lock:
            settings = State.read(common.FOLDER).settings
            wanted = [] if settings.libvirt else settings.hosts
            for host in self._services.keys() - wanted:
                gone = self._services.pop(host)
                for part in (gone.rpcserver, gone.rpcserver_alt, gone.tg):
                    if part:
                        part.stop()
            for host in wanted:
                if host not in self._services:
                    # Each host needs its own view of Placement, as it has on a real cloud.
                    report.PLACEMENTCLIENT = None
                    compute = service.Service.create(
                        host.name, "nova-compute", topic_alt="compute-alt"
                    )
                    compute.start()
                    self._services[host] = compute
            host_mapping.discover_hosts(context.get_admin_context())


def main() -> None:
    manage = functools.partial(common.command, "nova-manage", "nova")
    database = str(config.database(common.FOLDER, "nova-cell0")["connection"])
    common.set_up(
        "nova",
        manage("api_db", "sync"),
        manage("cell_v2", "map_cell0", "--database_connection", database),
        manage("cell_v2", "create_cell", "--name", "cell1"),
        manage("db", "sync"),
    )
    common.begin_transactions_with()
    api = common.load_api("nova", "nova.wsgi.osapi_compute")

    from nova import service

    from dsm_sandbox.plugins import hypervisor

    # Nova looks for drivers only under nova.virt.
    sys.modules["nova.virt.sandbox"] = hypervisor
    # A compute service refuses to start again without this file. The driver gives the real ids.
    (common.FOLDER / "compute_id").write_text(str(uuid.UUID(int=1)))
    computes = Computes()

    def application(environ: Any, start_response: Any) -> Any:
        if environ["PATH_INFO"] != "/sandbox/sync-hosts":
            return api(environ, start_response)
        computes.sync()
        start_response("204 No Content", [])
        return []

    def start_services() -> None:
        common.needs("keystone", "placement")
        service.Service.create(binary="nova-conductor").start()
        computes.sync()

    common.serve("nova", application, start_services)


if __name__ == "__main__":
    main()
