"""Keystone, with every endpoint registered before it is ready: Nova keeps the first catalog."""

import base64
import os
import secrets

from dsm_sandbox.cloud import Cloud
from dsm_sandbox.services import common
from dsm_sandbox.settings import CATALOG

STATE = common.STATE


def write_key() -> None:
    (keys := common.FOLDER / "keys").mkdir()
    (keys / "0").write_bytes(base64.urlsafe_b64encode(secrets.token_bytes(32)))


def register() -> None:
    cloud = Cloud(STATE)
    if cloud.identity.get("/projects?name=service").json()["projects"]:
        return
    for service_type, (name, _) in CATALOG.items():
        if service_type == "identity":
            continue
        body = {"service": {"type": service_type, "name": name.removesuffix("-api")}}
        service = cloud.identity.post("/services", json=body).json()["service"]["id"]
        for interface in ("public", "internal"):
            place = {"url": STATE.url(service_type), "region_id": "RegionOne"}
            endpoint = {"service_id": service, "interface": interface, **place}
            cloud.identity.post("/endpoints", json={"endpoint": endpoint})
    for user in ("nova", "watcher"):
        cloud.grant(user, "service", "admin", "service")


def main() -> None:
    os.environ["OS_BOOTSTRAP_PASSWORD"] = STATE.password
    urls = [
        f"--bootstrap-{kind}-url={STATE.url('identity')}"
        for kind in ("public", "internal", "admin")
    ]
    common.set_up(
        "keystone",
        write_key,
        common.command("keystone-manage", "keystone", "db_sync"),
        common.command(
            "keystone-manage", "keystone", "bootstrap", "--bootstrap-region-id=RegionOne", *urls
        ),
    )
    api = common.load_api("keystone", "keystone.wsgi.api")
    common.serve("keystone", common.one_at_a_time(api), register)


if __name__ == "__main__":
    main()
