"""Nova's servers as `Server` records: their size, where they may run, and what holds them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace
from oslo_utils.strutils import bool_from_string

from dsm.core.model.flavor import Flavor
from dsm.core.model.records import FailedBoot, Server
from dsm.core.reasons import Fixed, Reason
from dsm.openstack.api import Document, parse_time
from dsm.openstack.cloud import Volume
from dsm.openstack.flavors import flavor_of
from dsm.openstack.groups import HINT_POLICIES, hints_of
from dsm.openstack.nodes import Node

HOST = "OS-EXT-SRV-ATTR:host"
STATE = "OS-EXT-STS:vm_state"
TASK = "OS-EXT-STS:task_state"

_RUNNING = 1  # Nova's power state.
_INERT_HINTS = {"_nova_check_type", "target_cell", "different_cell", "dsm_service"}
_UNDERSTOOD_HINTS = {"group", *HINT_POLICIES, *_INERT_HINTS}
# By how their names begin, the resource classes that rule out a live migration. Nova moves some
# PCI devices and vGPUs, but no API shows which.
_IMMOVABLE_CLASSES = {
    "VGPU": Fixed.VGPU,
    "PGPU": Fixed.ACCELERATOR,
    "FPGA": Fixed.ACCELERATOR,
    "CUSTOM_PCI_": Fixed.PCI_DEVICES,
    "CUSTOM_PMEM_NAMESPACE_": Fixed.PERSISTENT_MEMORY,
    "MEM_ENCRYPTION_CONTEXT": Fixed.ENCRYPTED_MEMORY,
}


def as_server(
    document: Document,
    node: Node | None,
    image: Document | None,
    rare_traits: frozenset[str],
    shared_storage: bool,
    volumes: Sequence[Volume | None] = (),
    allocated: Mapping[str, float] | None = None,
) -> Server:
    """`rare_traits` are those of the server's host that some other host lacks.

    `image` and any of its `volumes` are None if they cannot be read. `allocated` is Placement's.
    """
    flavor, properties = flavor_of(document), image_properties(document, image)
    root_on_volume = _is_root_on_volume(document, flavor, volumes, allocated)
    server = flavor.as_server(properties, allocated, root_on_volume)
    # Nova derives COMPUTE_ traits from a server's devices, and an image that cannot be read may
    # ask for any trait. Either way the present host has them.
    implied = {trait for trait in rare_traits if image is None or trait.startswith("COMPUTE_")}
    why_kept = next(_reasons_to_keep(document, flavor, properties or {}, volumes), None)
    why_fixed = next(_reasons_to_stay(document, flavor, properties or {}, server, why_kept), None)
    odd_hints = hints_of(document).keys() - _UNDERSTOOD_HINTS
    return replace(
        server,
        id=document["id"],
        name=document["name"],
        project=document["tenant_id"],
        host=document[HOST] if node else None,
        copied_disk_gb=0 if shared_storage else flavor.local_gb(root_on_volume),
        # Nova goes by the minimums that it saved at boot, and by the image's present ones.
        min_memory_mb=max(_whole(one.get("min_ram")) for one in (image or {}, properties or {})),
        min_disk_gb=_whole((image or {}).get("min_disk")),
        state=document[STATE],
        movable=why_fixed is None,
        why_fixed=why_fixed,
        resizable=why_kept is None,
        why_kept=why_kept,
        needs_scheduler=server.needs_scheduler or properties is None or bool(odd_hints),
        zone=document.get("pinned_availability_zone") or (node.service["zone"] if node else None),
        required_traits=server.required_traits | implied,
    )


def failed_boot(document: Document) -> FailedBoot | None:
    """Nova names the exception only in its message."""
    fault = document.get("fault") or {}
    is_unplaced = document[STATE] == "error" and not document[HOST]
    if not (is_unplaced and "No valid host" in fault.get("message", "")):
        return None
    return FailedBoot(server=document["id"], time=parse_time(fault["created"]))


def set_aside(server: Server, why: Reason) -> Server:
    """The server, with nothing to be done to it."""
    return replace(server, movable=False, why_fixed=why, resizable=False, why_kept=why)


def image_properties(document: Document, image: Document | None) -> dict[str, str] | None:
    """As Nova saved them at boot, if it shows them. It never shows the traits."""
    saved = (document["image"] or {}).get("properties")
    if saved is None and image is None:
        return None
    return {
        key: value
        for key, value in (image or {}).items()
        if isinstance(value, str) and (saved is None or key.startswith("trait:"))
    } | (saved or {})


def volume_ids(document: Document) -> list[str]:
    return [volume["id"] for volume in document.get("os-extended-volumes:volumes_attached", ())]


def root_volume(document: Document, volumes: Sequence[Volume | None]) -> Volume | None:
    root = (document["id"], document.get("OS-EXT-SRV-ATTR:root_device_name"))
    return next((one for one in volumes if one and root[1] and root in one.attachments), None)


def why_untouchable(document: Document) -> Reason | None:
    """Why DSM may do nothing at all to the server now, if that is so."""
    if document["locked"]:
        return Fixed.LOCKED()
    if not bool_from_string(wish := document["metadata"].get("optimize", "true")):
        return Fixed.OPTED_OUT(value=wish[:20])
    return Fixed.TASK_RUNNING(task=document[TASK]) if document[TASK] else None


def is_running(document: Document) -> bool:
    return document["OS-EXT-STS:power_state"] == _RUNNING


def special_resource(amounts: Mapping[str, float]) -> Reason | None:
    """The first of these resources with which Nova cannot live-migrate a server."""
    codes = (c for start, c in _IMMOVABLE_CLASSES.items() for n in amounts if n.startswith(start))
    return next((code() for code in codes), None)


def _is_root_on_volume(
    document: Document,
    flavor: Flavor,
    volumes: Sequence[Volume | None],
    allocated: Mapping[str, float] | None,
) -> bool:
    """A server can boot from a volume and still show an image."""
    if not document["image"] or root_volume(document, volumes):
        return True
    allocated_gb = (allocated or {}).get("DISK_GB")
    return bool(volumes and flavor.disk_gb) and allocated_gb == flavor.local_gb(root_on_volume=True)


def _reasons_to_keep(
    document: Document, flavor: Flavor, image: Mapping[str, str], volumes: Sequence[Volume | None]
) -> Iterator[Reason]:
    """Against building the guest anew, as a resize, a cold move and shelving do."""
    if reason := why_untouchable(document):
        yield reason
    if "extra_specs" not in document["flavor"]:
        yield Fixed.SPECS_HIDDEN()
    if None in volumes:
        yield Fixed.VOLUME_UNREAD()
    if any(volume and volume.encrypted for volume in volumes):
        yield Fixed.ENCRYPTED_VOLUME()
    if flavor.setting("pmem", {}):
        yield Fixed.PERSISTENT_MEMORY()
    if flavor.setting("tpm_version", image):
        yield Fixed.VIRTUAL_TPM()


def _reasons_to_stay(
    document: Document,
    flavor: Flavor,
    image: Mapping[str, str],
    server: Server,
    why_kept: Reason | None,
) -> Iterator[Reason]:
    # With this setting, a live migration takes the TPM's key from the source host.
    key_travels = flavor.setting("tpm_secret_security", {}) == "host"
    is_live = document[STATE] in ("active", "paused")
    if why_kept and not (why_kept == Fixed.VIRTUAL_TPM() and key_travels and is_live):
        yield why_kept
    if document[STATE] == "active" and not is_running(document):
        yield Fixed.GUEST_NOT_RUNNING()
    if flavor.extra_specs.get("pci_passthrough:alias"):
        yield Fixed.PCI_DEVICES()
    if flavor.extra_specs.get("accel:device_profile"):
        yield Fixed.ACCELERATOR()
    if bool_from_string(flavor.setting("mem_encryption", image)):
        yield Fixed.ENCRYPTED_MEMORY()
    if reason := special_resource(server.resources):
        yield reason


def _whole(value: Any) -> int:
    """A tenant may write anything in a volume's image metadata."""
    return int(value) if re.fullmatch(r"[0-9]{1,12}", str(value)) else 0
