"""What a snapshot takes from Watcher and Keystone, where the cloud and the user's rights allow."""

import dataclasses

from msgspec.structs import replace

from dsm.core.errors import DsmError
from dsm.core.model.plan import Note
from dsm.core.model.snapshot import Snapshot
from dsm.core.reasons import Scaling
from dsm.openstack.api import Api
from dsm.openstack.cloud import Cloud
from dsm.openstack.scaling import declared
from dsm.openstack.watcher import Watcher


class Identity(Api):
    name = "Keystone"
    service_type = "identity"


def with_scaled_services(snapshot: Snapshot, cloud: Cloud) -> Snapshot:
    try:
        audits = cloud.beside_nova(Watcher).audits()
    except DsmError as error:
        note = Note("Watcher", Scaling.SERVICES_UNREAD(error=str(error)))
        return dataclasses.replace(snapshot, notes=[*snapshot.notes, note])
    running = (
        audit["parameters"]
        for audit in audits
        if audit.get("strategy_name") == declared.STRATEGY and audit["state"] in declared.RUNNING
    )
    return declared.with_services(snapshot, cloud, running)


def with_project_names(snapshot: Snapshot, cloud: Cloud) -> Snapshot:
    keystone = cloud.beside_nova(Identity, version=3)
    try:
        names = {
            project["id"]: project["name"] for project in keystone.get("/projects")["projects"]
        }
    except DsmError:
        return snapshot  # Their ids will do.
    servers = [replace(one, project_name=names.get(one.project)) for one in snapshot.servers]
    return dataclasses.replace(snapshot, servers=servers)
