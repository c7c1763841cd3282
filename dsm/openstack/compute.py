"""The calls that DSM makes to Nova."""

from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

from requests import Response

from dsm.openstack.api import Api, Document, NotFound, TooOld

# 2.100 shows a server's image properties and scheduler hints, and 2.96 its pinned zone.
OLDER = {"2.100": "2.96", "2.96": "2.95"}
# The last version that shows a hypervisor's size and CPU, and does not ask each for its uptime.
HYPERVISOR_VERSION = "2.87"
# Bulky, and in the case of user data often secret.
_UNWANTED = ("OS-EXT-SRV-ATTR:user_data", "links")


class Services(NamedTuple):
    shown: dict[str, Document]  # By host.
    in_down_cells: list[str]  # Hosts of which Nova knows only the name.


class Compute(Api):
    name = "Nova"
    service_type = "compute"
    microversion = "2.100"  # Until Nova turns out to be older.

    @property
    def shows_hints(self) -> bool:
        return self.microversion == Compute.microversion

    def request(
        self, method: str, path: str, microversion: str | None = None, **options: Any
    ) -> Response:
        tried = microversion or self.microversion
        try:
            return super().request(method, path, tried, **options)
        except TooOld as error:
            if microversion or tried not in OLDER:
                raise TooOld(f"{error} DSM needs OpenStack 2023.1 or later.") from None
        self.microversion = OLDER[tried]
        return self.request(method, path, **options)

    def all_services(self, **filters: str) -> Services:
        listed = self.get("/os-services", binary="nova-compute", **filters)["services"]
        return Services(
            {service["host"]: service for service in listed if "id" in service},
            sorted(service["host"] for service in listed if "id" not in service),
        )

    def services(self, **filters: str) -> list[Document]:
        return list(self.all_services(**filters).shown.values())

    def service(self, host: str) -> Document:
        for service in self.services(host=host):
            return service
        raise NotFound(f"Nova knows no compute service on {host}.")

    def down_hosts(self) -> set[str]:
        """Nova goes on showing their servers, and any task on those, as they last were."""
        return {service["host"] for service in self.services() if service["state"] != "up"}

    def enable(self, service: Document) -> None:
        self.put(f"/os-services/{service['id']}", {"status": "enabled"})

    def disable(self, service: Document, reason: str) -> None:
        self.put(f"/os-services/{service['id']}", {"status": "disabled", "disabled_reason": reason})

    def hypervisors(self, hosts: Collection[str] | None = None) -> list[Document]:
        if hosts is not None:
            return [node for host in hosts for node in self._hypervisors_of(host)]
        return self._hypervisors()

    def aggregates(self) -> list[Document]:
        return self.get("/os-aggregates")["aggregates"]

    def flavors(self) -> list[Document]:
        return list(self.pages("/flavors/detail", "flavors", is_public="None"))

    def servers(self, since: datetime | None = None, **filters: Any) -> list[Document]:
        """In every project. Those changed `since` a moment include the deleted."""
        listed = self.pages("/servers/detail", "servers", all_tenants=1, **_since(since), **filters)
        return [
            {key: value for key, value in server.items() if key not in _UNWANTED}
            for server in listed
            if "flavor" in server  # Otherwise its cell is down.
        ]

    def server(self, server_id: str) -> Document:
        return self.get(f"/servers/{server_id}")["server"]

    def server_groups(self) -> list[Document]:
        """Nova cuts this list short without saying so, and pages it by offset only."""
        groups: list[Document] = []
        path = "/os-server-groups"
        while page := self.get(path, all_projects=1, offset=len(groups))["server_groups"]:
            groups += page
        return groups

    def server_group(self, group_id: str) -> Document:
        return self.get(f"/os-server-groups/{group_id}")["server_group"]

    def migrations(self, since: datetime | None = None, **filters: Any) -> list[Document]:
        """Newest first."""
        filters |= _since(since)
        return list(self.pages("/os-migrations", "migrations", marker="uuid", **filters))

    def act(self, server_id: str, action: str, arguments: Document | None = None) -> str:
        """Start a server action. The request id that comes back is the key to `failure`."""
        response = self.request("POST", f"/servers/{server_id}/action", json={action: arguments})
        return response.headers["x-openstack-request-id"]

    def failure(self, server_id: str, request_id: str) -> str | None:
        """Why a server action failed, in Nova's words, if Nova has recorded a failure."""
        action = self.get(f"/servers/{server_id}/os-instance-actions/{request_id}")
        events = action["instanceAction"].get("events", ())
        for event in reversed(events):  # The first to fail holds the cause.
            if event["result"] == "Error":
                return (event.get("details") or f"{event['event']} failed").strip()
        return None

    def _hypervisors(self, **filters: str) -> list[Document]:
        path = "/os-hypervisors/detail"
        return list(self.pages(path, "hypervisors", microversion=HYPERVISOR_VERSION, **filters))

    def _hypervisors_of(self, host: str) -> list[Document]:
        # Nova searches by the hypervisor's name, which nearly always holds the host's.
        for search in ({"hypervisor_hostname_pattern": host.partition(".")[0]}, {}):
            try:
                nodes = self._hypervisors(**search)
            except NotFound:
                continue
            if own := [node for node in nodes if node["service"]["host"] == host]:
                return own
        return []


def _since(moment: datetime | None) -> dict[str, Any]:
    return {"changes-since": moment.isoformat(timespec="seconds")} if moment else {}
