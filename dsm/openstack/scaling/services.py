"""An operator's services as the `Service` records of a snapshot."""

import dataclasses
from collections.abc import Callable, Sequence
from operator import itemgetter

from msgspec.structs import replace

from dsm.core.errors import DsmError, InvalidInput
from dsm.core.model.plan import Note
from dsm.core.model.records import Group, Server
from dsm.core.model.service import Quota, Service
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Usage, unstack
from dsm.core.strategies.scale.members import POOLED
from dsm.openstack.api import Document
from dsm.openstack.cloud import Cloud
from dsm.openstack.compute import Compute
from dsm.openstack.groups import as_group
from dsm.openstack.inventory import Inventory
from dsm.openstack.scaling.definition import Definition, Template
from dsm.openstack.scaling.roster import Roster
from dsm.openstack.servers import HOST, STATE, TASK, as_server
from dsm.telemetry.base import Telemetry, Window

USE_SAMPLES = 6  # Contention needs only the last few minutes.


def snapshot_with_services(
    cloud: Cloud,
    inventory: Inventory,
    telemetry: Telemetry,
    window: Window,
    definitions: Sequence[Definition],
    why_off_limits: Callable[[Document], str | None],
) -> tuple[Snapshot, list[Note]]:
    """What cannot be read becomes a note, so that one bad service holds up no other."""
    services, notes, groups = [], [], list(inventory.groups)
    servers = {server.id: server for server in inventory.servers}
    owners: dict[str, str] = {}
    for definition in definitions:
        try:
            roster = Roster(cloud.compute, definition)
            members = [
                _as_member(roster, document, inventory, why_off_limits(document))
                # A pool server whose start has just failed goes to the back.
                for document in sorted(roster.members(), key=itemgetter("updated"))
            ]
            if shared := next((member for member in members if member.id in owners), None):
                raise InvalidInput(f"{shared.label} is a member of {owners[shared.id]} too.")
            service = _service(cloud, definition, members)
            groups += _newcomer_groups(cloud.compute, definition, service)
        except DsmError as error:
            notes.append(Note(definition.name, f"It is not scaled. {error}"))
            continue
        try:
            (rate,) = unstack(telemetry.series(definition.query, window)[None])
            service = replace(service, rate=rate)
        except DsmError as error:
            notes.append(Note(definition.name, f"Its request rate cannot be read. {error}"))
        services.append(service)
        servers |= {member.id: member for member in members}
        owners |= dict.fromkeys(service.members, service.name)

    try:
        host_use = telemetry.host_use(inventory.hosts, window._replace(samples=USE_SAMPLES))
    except DsmError as error:
        host_use = Usage.unmeasured(len(inventory.hosts))
        notes.append(Note("hosts", f"Contention is unknown. {error}"))
    snapshot = inventory.snapshot(window, host_use, Usage.unmeasured(len(servers)))
    records = list(servers.values())
    return dataclasses.replace(snapshot, servers=records, groups=groups, services=services), notes


def _as_member(
    roster: Roster, document: Document, inventory: Inventory, why_off_limits: str | None
) -> Server:
    """For a member, `movable` says whether it may be started and stopped."""
    node = inventory.nodes.get(document[HOST])
    server = as_server(document, node, {}, frozenset(), shared_storage=False)
    spent = roster.is_spent(document)
    state = "error" if spent else roster.standing(document)
    why_kept = why_off_limits or roster.why_kept(document)
    return replace(
        server,
        state=state,
        host=None if state == POOLED or (spent and not why_kept) else server.host,
        movable=why_kept is None,
        why_fixed=why_kept,
        zone=document["pinned_availability_zone"],
    )


def _service(cloud: Cloud, definition: Definition, members: Sequence[Server]) -> Service:
    template = definition.template
    if template:
        model = _from_template(cloud, template)
    elif members:
        model = max(members, key=lambda member: member.size)
    else:
        raise InvalidInput(
            f"No server of project {definition.project} matches it, and it has no template. "
            "Give the project by its ID."
        )
    try:
        return Service(
            name=definition.name,
            members=tuple(member.id for member in members),
            min=definition.min,
            max=definition.max,
            rate=[],
            service_rate=definition.service_rate,
            deadline=definition.deadline,
            task_mb=definition.task_mb,
            boot_time=definition.boot_time,
            vcpus=model.vcpus,
            memory_mb=model.memory_mb,
            disk_gb=model.disk_gb,
            can_create=template is not None,
            quota=_quota(cloud.compute, definition.project) if template else None,
            zone=model.zone,
            required_traits=model.required_traits,
            forbidden_traits=model.forbidden_traits,
        )
    except ValueError as error:
        raise InvalidInput(f"{error}.") from None


def _from_template(cloud: Cloud, template: Template) -> Server:
    """The server that Nova would show, had it just accepted the template."""
    flavor = cloud.compute.get(f"/flavors/{template.flavor}")["flavor"]
    image = cloud.images.get(f"/v2/images/{template.image}") if template.image else None
    document: Document = {
        **dict.fromkeys(("id", "name", "tenant_id"), "template"),
        **dict.fromkeys((TASK, "locked", "scheduler_hints")),
        STATE: "building",
        "metadata": {},
        "flavor": {**flavor, "ephemeral": flavor["OS-FLV-EXT-DATA:ephemeral"]},
        "image": None if template.boots_from_volume else {"id": template.image},
        "pinned_availability_zone": template.zone,
    }
    return as_server(document, None, image, frozenset(), shared_storage=False)


def _quota(compute: Compute, project: str) -> Quota:
    limits = compute.get("/limits", tenant_id=project)["limits"]["absolute"]

    def left(limit: str, used: str) -> int | None:
        return None if limits[limit] < 0 else max(limits[limit] - limits[used], 0)

    return Quota(
        project=project,
        servers=left("maxTotalInstances", "totalInstancesUsed"),
        vcpus=left("maxTotalCores", "totalCoresUsed"),
        memory_mb=left("maxTotalRAMSize", "totalRAMUsed"),
    )


def _newcomer_groups(compute: Compute, definition: Definition, service: Service) -> list[Group]:
    """The inventory leaves out a group that is still empty."""
    if not (definition.template and definition.server_group):
        return []
    document = compute.get(f"/os-server-groups/{definition.server_group}")["server_group"]
    return [as_group({**document, "members": [*document["members"], service.newcomer_id]})]
