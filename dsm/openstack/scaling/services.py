"""An operator's services as the `Service` records of a snapshot."""

import dataclasses
from collections.abc import Callable, Sequence
from operator import itemgetter

from msgspec.structs import replace

from dsm.core.errors import DsmError, InvalidInput
from dsm.core.model.plan import Note
from dsm.core.model.records import Group, Server
from dsm.core.model.service import MEMBER_FIELDS, Quota, Service
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Usage, unstack
from dsm.core.reasons import Fixed, Scaling
from dsm.core.strategies.scale.members import POOLED
from dsm.openstack.api import Document
from dsm.openstack.cloud import Cloud
from dsm.openstack.compute import Compute
from dsm.openstack.flavors import read_flavor
from dsm.openstack.groups import as_group
from dsm.openstack.inventory import Inventory
from dsm.openstack.scaling.definition import AuditParameters, Definition, Template
from dsm.openstack.scaling.membership import Membership
from dsm.openstack.servers import HOST, as_server, image_properties
from dsm.telemetry.base import Telemetry, Window

USE_SAMPLES = 6  # Contention needs only the last few minutes.


def snapshot_with_services(
    cloud: Cloud,
    inventory: Inventory,
    telemetry: Telemetry,
    window: Window,
    parameters: AuditParameters,
    in_scope: Callable[[Document], bool],
) -> Snapshot:
    """What cannot be read becomes a note, so that one bad service holds up no other."""
    services, notes, groups = [], [], list(inventory.groups)
    servers = {server.id: server for server in inventory.servers}
    owners: dict[str, str] = {}
    for definition in parameters.services:
        name, membership = definition.name, Membership(cloud.compute, definition)
        any_member = {"id": name, "tenant_id": definition.project, "metadata": definition.metadata}
        if not in_scope(any_member):
            notes.append(Note(name, Scaling.SERVICE_OUT_OF_SCOPE()))
            continue
        try:
            members = [
                _as_member(membership, one, servers.get(one["id"]), inventory, in_scope(one))
                # A pool server whose start has just failed goes to the back.
                for one in sorted(membership.members(), key=itemgetter("updated"))
            ]
            if shared := next((member for member in members if member.id in owners), None):
                raise InvalidInput(f"{shared.label} is a member of {owners[shared.id]} too.")
            if template := definition.template:
                new = _from_template(cloud, inventory, definition.project, template)
                quota = _quota(cloud.compute, definition.project)
                service = replace(as_service(definition, parameters, members, new), quota=quota)
                groups += _new_member_groups(cloud.compute, definition, service)
            else:
                service = as_service(definition, parameters, members)
        except DsmError as error:
            notes.append(Note(name, Scaling.SERVICE_UNREADABLE(error=str(error))))
            continue
        try:
            (rate,) = unstack(telemetry.series(definition.query, window)[None])
            service = replace(service, rate=rate)
        except DsmError as error:
            notes.append(Note(name, Scaling.RATE_UNREADABLE(error=str(error))))
        services.append(service)
        servers |= {member.id: member for member in members}
        owners |= dict.fromkeys(service.members, name)

    # Of all the servers' use, only that on dedicated CPUs is read, to be taken off their hosts'.
    pinned = dataclasses.replace(
        inventory, servers=[server for server in inventory.servers if "PCPU" in server.resources]
    )
    try:
        host_use = pinned.measure(telemetry, window._replace(samples=USE_SAMPLES)).host_use
    except DsmError as error:
        host_use = Usage.unmeasured(len(inventory.hosts))
        notes.append(Note("hosts", Scaling.CONTENTION_UNKNOWN(error=str(error))))
    return dataclasses.replace(
        inventory.snapshot(window, host_use, Usage.unmeasured(len(servers))),
        servers=list(servers.values()),
        groups=groups,
        services=services,
        notes=[*notes, *inventory.notes],
    )


def as_service(
    definition: Definition,
    parameters: AuditParameters,
    members: Sequence[Server],
    new_member: Server | None = None,
) -> Service:
    """Without its rate. A new member is like the largest, unless it is given."""
    model = new_member or max(members, key=lambda member: member.size, default=None)
    if model is None:
        raise InvalidInput(
            f"No server of project {definition.project} matches it, and it has no template. "
            "Give the project by its ID."
        )
    goals = ("name", "min", "max", "service_rate", "deadline", "task_mb", "boot_time")
    try:
        return Service(
            **{name: getattr(definition, name) for name in goals},
            **{name: getattr(model, name) for name in MEMBER_FIELDS},
            members=tuple(member.id for member in members),
            rate=[],
            host_failure=parameters.host_failure,
            max_outage=parameters.max_outage,
            can_create=definition.template is not None,
        )
    except ValueError as error:
        raise InvalidInput(f"{error}.") from None


def _as_member(
    membership: Membership,
    document: Document,
    record: Server | None,
    inventory: Inventory,
    in_scope: bool,
) -> Server:
    """For a member, `movable` says whether it may be started and stopped."""
    node = inventory.nodes.get(document[HOST])
    server = record or as_server(document, node, {}, frozenset(), shared_storage=False)
    left_over = membership.awaits_deletion(document)
    state = "error" if left_over else membership.status(document)
    why_kept = membership.why_kept(document, server.why_kept) if in_scope else Fixed.OUTSIDE_SCOPE()
    on_no_host = node is None or state == POOLED or (left_over and not why_kept)
    return replace(
        server,
        state=state,
        host=None if on_no_host else document[HOST],
        movable=why_kept is None,
        why_fixed=why_kept,
        zone=document.get("pinned_availability_zone"),
    )


def _from_template(cloud: Cloud, inventory: Inventory, project: str, template: Template) -> Server:
    flavor = read_flavor(cloud.compute, template.flavor)
    image = cloud.images.get(f"/v2/images/{template.image}") if template.image else {}
    properties = image_properties({"image": None}, image)
    server = flavor.as_server(
        properties, root_on_volume=template.boots_from_volume, zone=template.zone, project=project
    )
    return inventory.aggregates.bind(server, flavor, properties)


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


def _new_member_groups(compute: Compute, definition: Definition, service: Service) -> list[Group]:
    """The inventory leaves out a group that is still empty."""
    if not definition.server_group:
        return []
    document = compute.server_group(definition.server_group)
    return [as_group({**document, "members": [*document["members"], service.new_member_id]})]
