"""The flavors that a cloud offers, and the one that each server was built with."""

import contextlib
import dataclasses
from collections.abc import Mapping
from urllib.parse import quote

from msgspec.structs import replace

from dsm.core.model.flavor import Flavor
from dsm.core.model.snapshot import Snapshot
from dsm.openstack.api import Document, NotFound
from dsm.openstack.compute import Compute


def with_flavors(
    snapshot: Snapshot, documents: Mapping[str, Document], compute: Compute
) -> Snapshot:
    """Add the flavors on offer, and those that servers keep although they have changed or gone."""
    flavors = {}
    for listed in compute.flavors():
        with contextlib.suppress(NotFound):  # Deleted since it was listed.
            flavor = _offered(compute, listed)
            flavors[_contents(flavor)] = flavor
    servers = []
    for server in snapshot.servers:
        document = documents[server.id]
        if "extra_specs" in document["flavor"]:  # Nova's policy may hide them.
            own = replace(flavor_of(document), id=f"as-of-{server.id}")
            own = flavors.setdefault(_contents(own), own)
            server = replace(server, flavor=own.id)
        servers.append(server)
    return dataclasses.replace(snapshot, servers=servers, flavors=list(flavors.values()))


def read_flavor(compute: Compute, flavor_id: str) -> Flavor:
    return _offered(compute, compute.get(_path(flavor_id))["flavor"])


def flavor_of(server: Document) -> Flavor:
    """Nova keeps a copy with the server, without the id."""
    copy = server["flavor"]
    return _as_flavor(copy, copy.get("original_name", ""), copy["ephemeral"])


def _offered(compute: Compute, document: Document) -> Flavor:
    flavor = _as_flavor(document, document["name"], document["OS-FLV-EXT-DATA:ephemeral"])
    return replace(flavor, id=document["id"], projects=_users(compute, document))


def _path(flavor_id: str) -> str:
    return f"/flavors/{quote(flavor_id, safe='')}"


def _as_flavor(document: Document, name: str, ephemeral_gb: int) -> Flavor:
    return Flavor(
        id=name,
        name=name,
        vcpus=document["vcpus"],
        memory_mb=document["ram"],
        disk_gb=document["disk"],
        ephemeral_gb=ephemeral_gb,
        swap_mb=document["swap"] or 0,
        extra_specs=document.get("extra_specs", {}),
        projects=frozenset(),
    )


def _users(compute: Compute, flavor: Document) -> frozenset[str] | None:
    if flavor["OS-FLV-DISABLED:disabled"] or "extra_specs" not in flavor:
        return frozenset()
    if flavor["os-flavor-access:is_public"]:
        return None
    grants = compute.get(f"{_path(flavor['id'])}/os-flavor-access")["flavor_access"]
    return frozenset(grant["tenant_id"] for grant in grants)


def _contents(flavor: Flavor) -> tuple[object, ...]:
    sizes = flavor.vcpus, flavor.memory_mb, flavor.disk_gb, flavor.ephemeral_gb, flavor.swap_mb
    return flavor.name, sizes, frozenset(flavor.extra_specs.items())
