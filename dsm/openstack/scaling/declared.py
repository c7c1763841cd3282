"""The services that scale audits declare, by their members alone, for the other strategies."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from dsm.core.errors import DsmError
from dsm.core.model.plan import Note
from dsm.core.model.service import Service
from dsm.core.model.snapshot import Snapshot
from dsm.core.reasons import Scaling
from dsm.openstack.api import Document
from dsm.openstack.cloud import Cloud
from dsm.openstack.scaling.definition import AuditParameters
from dsm.openstack.scaling.membership import Membership
from dsm.openstack.scaling.services import as_service

STRATEGY, RUNNING = "dsm_scale", ("PENDING", "ONGOING", "SUSPENDED")


def with_services(
    snapshot: Snapshot,
    cloud: Cloud,
    audits: Iterable[Document],
    documents: Mapping[str, Document] | None = None,
) -> Snapshot:
    """`audits` are the running scale audits' parameters. With `documents`, Nova lists no server."""
    by_project = collections.defaultdict(list)
    for document in (documents or {}).values():
        by_project[document["tenant_id"]].append(document)
    services: dict[str, Service] = {}
    notes, rows = list(snapshot.notes), snapshot.server_index
    for audit in audits:
        try:
            parameters = AuditParameters.parse(audit)
        except DsmError:
            continue  # Such an audit scales nothing, and says why itself.
        for definition in parameters.services:
            among = None if documents is None else by_project[definition.project]
            try:
                found = Membership(cloud.compute, definition).members(among)
                if members := [snapshot.servers[rows[m["id"]]] for m in found if m["id"] in rows]:
                    service = as_service(definition, parameters, members)
                    while service.name in services:  # Another audit has one of that name.
                        service = replace(service, name=f"{service.name}+")
                    services[service.name] = service
            except DsmError as error:
                notes.append(Note(definition.name, Scaling.MEMBERS_UNREAD(error=str(error))))
    return dataclasses.replace(snapshot, services=list(services.values()), notes=notes)
