"""The flavors that a cloud offers, and the one that each server was built with."""

import contextlib
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from dsm.core.flavor import Flavor
from dsm.core.records import Server
from dsm.openstack.api import Document, NotFound
from dsm.openstack.compute import Compute


def read_flavors(compute: Compute) -> list[Flavor]:
    flavors = []
    for document in compute.pages("/flavors/detail", "flavors", is_public="None"):
        with contextlib.suppress(NotFound):  # Deleted since it was listed.
            flavor = _as_flavor(document, document["name"], document["OS-FLV-EXT-DATA:ephemeral"])
            flavors.append(replace(flavor, id=document["id"], projects=_users(compute, document)))
    return flavors


def flavor_of(server: Document) -> Flavor:
    """Nova keeps a copy with the server, without the id. The original may have changed or gone."""
    copy = server["flavor"]
    return _as_flavor(copy, copy["original_name"], copy["ephemeral"])


def link_flavors(
    servers: Sequence[Server], documents: Mapping[str, Document], offered: Sequence[Flavor]
) -> tuple[list[Server], list[Flavor]]:
    """The servers with their `flavor` set, and the flavors with those no longer on offer."""
    flavors = {_contents(flavor): flavor for flavor in offered}
    linked = []
    for server in servers:
        document = documents[server.id]
        if "extra_specs" in document["flavor"]:  # Nova's policy may hide them.
            own = flavor_of(document)
            own = flavors.setdefault(_contents(own), replace(own, id=f"as-of-{server.id}"))
            # Nova goes by the minimum that it saved at boot, even once the image is gone.
            saved = (document["image"] or {}).get("properties", {}).get("min_ram") or 0
            least = max(server.min_memory_mb, int(saved))
            server = replace(server, flavor=own.id, min_memory_mb=least)
        linked.append(server)
    return linked, list(flavors.values())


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
    grants = compute.get(f"/flavors/{flavor['id']}/os-flavor-access")["flavor_access"]
    return frozenset(grant["tenant_id"] for grant in grants)


def _contents(flavor: Flavor) -> tuple[object, ...]:
    sizes = flavor.vcpus, flavor.memory_mb, flavor.disk_gb, flavor.ephemeral_gb, flavor.swap_mb
    return flavor.name, sizes, frozenset(flavor.extra_specs.items())
