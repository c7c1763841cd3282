"""Put a running sandbox back as it was when it started."""

import contextlib
from typing import Any

from keystoneauth1 import exceptions

from dsm_sandbox.cloud import FLAVORS, IMAGE, KERNEL, RAMDISK, Cloud
from dsm_sandbox.processes import wait_for

#: Nova's defaults, which the sandbox keeps.
RATIOS = {"VCPU": 4.0, "MEMORY_MB": 1.0, "DISK_GB": 1.0}


def live_audits(cloud: Cloud) -> list[dict[str, Any]]:
    audits = _list(cloud.watcher, "audits")
    return [audit for audit in audits if audit["state"] in ("PENDING", "ONGOING")]


def clear_watcher(cloud: Cloud) -> None:
    watcher = cloud.watcher
    cancel = [{"op": "replace", "path": "/state", "value": "CANCELLED"}]
    for audit in live_audits(cloud):
        watcher.patch(f"/audits/{audit['uuid']}", json=cancel)
    for plan in _list(watcher, "action_plans"):
        url = f"/action_plans/{plan['uuid']}"
        if plan["state"] == "PENDING":  # The applier may never have heard of it.
            with contextlib.suppress(exceptions.BadRequest):
                watcher.patch(url, json=cancel)
        if plan["state"] != "RECOMMENDED":
            cloud.wait_ended("action_plans", plan["uuid"])
        watcher.delete(url)
    for collection in ("audits", "audit_templates"):
        for record in _list(watcher, collection):
            watcher.delete(f"/{collection}/{record['uuid']}")


def clear_servers(cloud: Cloud) -> None:
    asked: set[str] = set()

    def are_gone() -> bool:
        remaining = {server["id"] for server in _list(cloud.compute, "servers", "?all_tenants=1")}
        for server_id in remaining - asked:
            with contextlib.suppress(exceptions.NotFound):
                cloud.compute.delete(f"/servers/{server_id}")
        asked.update(remaining)
        return not remaining

    wait_for(are_gone, "the servers to be deleted")


def clear_nova(cloud: Cloud) -> None:
    compute = cloud.compute
    for group in compute.get("/os-server-groups?all_projects=1").json()["server_groups"]:
        compute.delete(f"/os-server-groups/{group['id']}")
    for aggregate in compute.get("/os-aggregates").json()["aggregates"]:
        url = f"/os-aggregates/{aggregate['id']}"
        for host in aggregate["hosts"]:
            compute.post(f"{url}/action", json={"remove_host": {"host": host}})
        compute.delete(url)
    for flavor in _list(compute, "flavors", "?is_public=none"):
        if flavor["id"] not in FLAVORS:
            compute.delete(f"/flavors/{flavor['id']}")
    for project in _list(cloud.identity, "projects"):
        compute.delete(f"/os-quota-sets/{project['id']}")
    for image in _list(cloud.image, "images"):
        if image["name"] not in (IMAGE, KERNEL, RAMDISK):
            with contextlib.suppress(exceptions.NotFound):
                cloud.image.delete(f"/images/{image['id']}")


def restore_services(cloud: Cloud) -> None:
    for host, service in cloud.services().items():
        if service["status"] != "enabled" or service["forced_down"]:
            cloud.set_service(host, status="enabled", forced_down=False)


def restore_providers(cloud: Cloud, real: bool) -> None:
    own = ("COMPUTE_", "OWNER_", *(["HW_"] if real else []))
    placement = cloud.placement
    for provider in _list(placement, "resource_providers"):
        url = f"/resource_providers/{provider['uuid']}"
        body = placement.get(f"{url}/traits").json()
        standard = [trait for trait in body["traits"] if trait.startswith(own)]
        if standard != body["traits"]:
            placement.put(f"{url}/traits", json={**body, "traits": standard})
        body = placement.get(f"{url}/inventories").json()
        restored = {
            name: {**body["inventories"][name], "allocation_ratio": ratio}
            for name, ratio in RATIOS.items()
        }
        if restored != body["inventories"]:
            placement.put(f"{url}/inventories", json={**body, "inventories": restored})


def _list(api: Any, collection: str, query: str = "") -> list[dict[str, Any]]:
    return api.get(f"/{collection}{query}").json()[collection]
