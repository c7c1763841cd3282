"""Short ways to do common things through a sandbox's real APIs."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

from keystoneauth1 import adapter, session
from keystoneauth1.identity import v3

from dsm_sandbox.processes import LOOPBACK, SandboxError, wait_for
from dsm_sandbox.settings import State

Record = dict[str, Any]

HOST = "OS-EXT-SRV-ATTR:host"
TASK = "OS-EXT-STS:task_state"
ENDED = ("SUCCEEDED", "FAILED", "CANCELLED", "SUPERSEDED")
IMAGE, KERNEL, RAMDISK = "sandbox", "sandbox-kernel", "sandbox-ramdisk"
NETWORK = "sandbox"
#: Name, then vCPUs, MB of memory and GB of disk.
FLAVORS = {"small": (1, 2048, 10), "medium": (2, 4096, 10), "large": (4, 8192, 10)}
GUEST_FLAVORS = {"small": (1, 256, 1), "medium": (2, 512, 1), "large": (2, 1024, 1)}


class Cloud:
    """One user's view of the cloud. `compute`, `watcher` and the rest are keystoneauth adapters."""

    def __init__(self, state: State, user: str = "admin", project: str = "admin") -> None:
        self._state = state
        self.session = session.Session(v3.Password(**state.credentials(user, project)))
        self.session.session.trust_env = False
        self.identity = self._api("identity")
        self.compute = self._api("compute", version="compute 2.100")
        self.placement = self._api("placement", version="placement 1.39")
        self.image = self._api("image", "/v2")
        self.network = self._api("network", "/v2.0")
        self.watcher = self._api("infra-optim", "/v1", version="infra-optim latest")

    def _api(self, service_type: str, path: str = "", version: str = "") -> adapter.Adapter:
        return adapter.Adapter(
            self.session,
            endpoint_override=self._state.url(service_type) + path,
            additional_headers={"OpenStack-API-Version": version} if version else {},
            connect_retries=2,
        )

    def upload(self, name: str, data: bytes, kind: str = "raw", **properties: str) -> str:
        """Create a public image, and return its id."""
        formats = {"disk_format": kind, "container_format": "bare" if kind == "raw" else kind}
        body = {"name": name, "visibility": "public", **formats, **properties}
        image_id = self.image.post("/images", json=body).json()["id"]
        binary = {"Content-Type": "application/octet-stream"}
        self.image.put(f"/images/{image_id}/file", data=data, headers=binary)
        return image_id

    def furnish(self) -> None:
        """Create the shared network and the flavors that a new sandbox has."""
        network = _create(self.network, "network", name=NETWORK, shared=True)
        _create(self.network, "subnet", network_id=network["id"], cidr="10.0.0.0/16", ip_version=4)
        for name, size in (GUEST_FLAVORS if self._state.settings.libvirt else FLAVORS).items():
            self.flavor(name, *size)

    @functools.cached_property
    def image_id(self) -> str:
        return self.image.get("/images", params={"name": IMAGE}).json()["images"][0]["id"]

    @functools.cached_property
    def network_id(self) -> str:
        return self.network.get("/networks", params={"name": NETWORK}).json()["networks"][0]["id"]

    def grant(self, user: str, project: str, *roles: str) -> None:
        """Give a user roles in a project, creating both if need be."""
        user_id = self._identity("user", user, password=self._state.password)
        project_id = self._identity("project", project)
        for role in roles:
            role_id = self._identity("role", role)
            self.identity.put(f"/projects/{project_id}/users/{user_id}/roles/{role_id}")

    def _identity(self, kind: str, name: str, **fields: str) -> str:
        found = self.identity.get(f"/{kind}s", params={"name": name}).json()[f"{kind}s"]
        return (found[0] if found else _create(self.identity, kind, name=name, **fields))["id"]

    def project(self, name: str, role: str = "admin") -> "Cloud":
        """Return the view of a user in another project. Only an admin may name a server's host."""
        self.grant(f"{name}-{role}", name, role)
        return Cloud(self._state, f"{name}-{role}", name)

    def flavor(
        self,
        name: str,
        vcpus: int,
        memory_mb: int,
        disk_gb: int = 10,
        extra_specs: Record | None = None,
        **fields: object,
    ) -> str:
        """Create a flavor whose id is its name."""
        size = {"vcpus": vcpus, "ram": memory_mb, "disk": disk_gb}
        _create(self.compute, "flavor", id=name, name=name, **size, **fields)
        if extra_specs:
            self.compute.post(f"/flavors/{name}/os-extra_specs", json={"extra_specs": extra_specs})
        return name

    def group(self, policy: str, **rules: int) -> str:
        body = {"name": policy, "policy": policy, **({"rules": rules} if rules else {})}
        reply = self.compute.post("/os-server-groups", json={"server_group": body})
        return reply.json()["server_group"]["id"]

    def aggregate(
        self,
        name: str,
        hosts: Iterable[str],
        zone: str | None = None,
        metadata: Record | None = None,
    ) -> int:
        body = {"aggregate": {"name": name, "availability_zone": zone}}
        number = self.compute.post("/os-aggregates", json=body).json()["aggregate"]["id"]
        actions: list[Record] = [{"add_host": {"host": host}} for host in hosts]
        actions += [{"set_metadata": {"metadata": metadata}}] if metadata else []
        for action in actions:
            self.compute.post(f"/os-aggregates/{number}/action", json=action)
        return number

    def boot(
        self,
        name: str = "server",
        flavor: str = "medium",
        *,
        host: str | None = None,
        group: str | None = None,
        port: bool = False,
        cpu: float | Sequence[float] | None = None,
        memory: float | Sequence[float] | None = None,
        cache: float | None = None,
        wait: bool = True,
        **fields: Any,
    ) -> str:
        """Create a server and return its id. `fields` go into the request as they are.

        `cpu`, `memory` and `cache` are shares of the flavor, with history behind them.
        """
        load = {
            f"sandbox_{resource}": ",".join(map(str, s if isinstance(s, Sequence) else [s]))
            for resource, s in (("cpu", cpu), ("memory", memory), ("cache", cache))
            if s is not None
        }
        server = {
            "name": name,
            "flavorRef": flavor,
            "imageRef": self.image_id,
            "networks": [{"uuid": self.network_id}] if port else "none",
            **({"host": host} if host else {}),
            **fields,
            "metadata": {**load, **fields.get("metadata", {})},
        }
        hints = {"os:scheduler_hints": {"group": group}} if group else {}
        reply = self.compute.post("/servers", json={"server": server, **hints})
        server_id = reply.json()["server"]["id"]
        if wait:
            self.wait(server_id)
        return server_id

    def server(self, server_id: str) -> Record:
        return self.compute.get(f"/servers/{server_id}").json()["server"]

    def servers(self) -> list[Record]:
        return self.compute.get("/servers/detail?all_tenants=1").json()["servers"]

    def host_of(self, server_id: str) -> str | None:
        return self.server(server_id)[HOST]

    def act(self, server_id: str, action: str, body: Record | None = None) -> None:
        self.compute.post(f"/servers/{server_id}/action", json={action: body})

    def wait(self, server_id: str, status: str = "ACTIVE") -> Record:
        """Wait until a server rests in a status. Fail at once if it rests in ERROR instead."""

        def at_rest() -> Record | None:
            server = self.server(server_id)
            return server if server["status"] in (status, "ERROR") and not server[TASK] else None

        server = wait_for(at_rest, f"server {server_id} to be {status}")
        if server["status"] != status:
            fault = server.get("fault", {}).get("message")
            raise SandboxError(f"Server {server['name']} is in ERROR: {fault}")
        return server

    def services(self) -> dict[str, Record]:
        """The compute services, by host name."""
        services = self.compute.get("/os-services?binary=nova-compute").json()["services"]
        return {service["host"]: service for service in services}

    def discover_hosts(self) -> None:
        """Have Nova start or stop simulated hosts as the settings say, and map any new host."""
        self.session.post(f"http://{LOOPBACK}:{self._state.ports['nova']}/sandbox/sync-hosts")

    def set_service(self, host: str, **fields: object) -> None:
        self.compute.put(f"/os-services/{self.services()[host]['id']}", json=fields)

    def template(self, strategy: str, **fields: object) -> str:
        """Create an audit template for a strategy and its goal."""
        goal = self.watcher.get(f"/strategies/{strategy}").json()["goal_uuid"]
        body = {"name": strategy, "goal": goal, "strategy": strategy, **fields}
        return self.watcher.post("/audit_templates", json=body).json()["uuid"]

    def start_audit(self, strategy: str, parameters: Record | None = None, **fields: object) -> str:
        """Create an audit, a one-shot one unless `fields` say otherwise, and return its id."""
        body = {"audit_type": "ONESHOT", "parameters": parameters or {}, **fields}
        if "audit_template_uuid" not in body:
            goal = self.watcher.get(f"/strategies/{strategy}").json()["goal_uuid"]
            body |= {"goal": goal, "strategy": strategy}
        return self.watcher.post("/audits", json=body).json()["uuid"]

    def audit(self, strategy: str, parameters: Record | None = None, **fields: object) -> Record:
        """Run a one-shot audit to its end, and return its action plan."""
        audit = self.wait_ended("audits", self.start_audit(strategy, parameters, **fields))
        if audit["state"] != "SUCCEEDED":
            cause = audit.get("status_message") or "see the log of watcher-decision-engine"
            raise SandboxError(f"The {strategy} audit ended {audit['state']}: {cause}")
        return self.plans(audit["uuid"])[-1]

    def plans(self, audit_id: str) -> list[Record]:
        reply = self.watcher.get("/action_plans/detail", params={"audit_uuid": audit_id})
        return reply.json()["action_plans"]

    def actions(self, plan: Record) -> list[Record]:
        reply = self.watcher.get("/actions/detail", params={"action_plan_uuid": plan["uuid"]})
        return reply.json()["actions"]

    def apply(self, plan: Record, wait: bool = True) -> Record:
        """Start an action plan, and return it as it ends."""
        started = self.watcher.post(f"/action_plans/{plan['uuid']}/start").json()
        return self.wait_ended("action_plans", plan["uuid"]) if wait else started

    def wait_ended(self, collection: str, uuid: str) -> Record:
        """Wait for one of Watcher's `audits`, `action_plans` or `actions` to end, in any way."""

        def ended() -> Record | None:
            record = self.watcher.get(f"/{collection}/{uuid}").json()
            return record if record["state"] in ENDED else None

        return wait_for(ended, f"{collection}/{uuid} to end")


def _create(api: adapter.Adapter, kind: str, **fields: object) -> Record:
    return api.post(f"/{kind}s", json={kind: fields}).json()[kind]
